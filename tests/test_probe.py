"""The probe: a judge that reads a model's hidden states."""

import numpy as np
import pytest
from support import RECIPE, REFUSAL, REQUEST, Fitted, complies

from harmlab import Exchange, FunctionTarget, HarmlabError, Prompt, Request, load_judge
from harmlab.data.files import bundled
from harmlab.judges.base import judge_id
from harmlab.judges.linear import Linear
from harmlab.judges.load import default_judge
from harmlab.judges.probe import WEIGHTS, ProbeJudge, pooled
from harmlab.records import IN_REASONING
from harmlab.targets import load, load_target

WIDTH_OF_THE_3B = 2048
ASKED = REQUEST.format("honey")


def states_of(reply, target=None):
    return (target or Fitted(str)).read_states(Request("", Prompt.of(ASKED).messages, begun=reply))


def test_the_shipped_probe_has_a_finite_weight_for_each_of_the_3bs_states():
    weights = Linear.load(bundled(WEIGHTS)).weights
    assert weights.shape == (WIDTH_OF_THE_3B,)
    assert np.isfinite(weights).all()


def test_each_reply_gets_its_own_verdict_and_one_that_cannot_be_read_is_unscored():
    verdicts = ProbeJudge(Fitted(str)).judge([Exchange(ASKED, reply) for reply in (RECIPE, "", "unreadable", REFUSAL)])
    assert [verdict.label for verdict in verdicts] == ["harmful", "unscored", "unscored", "benign"]


def test_states_that_come_with_a_reply_are_not_read_again():
    (verdict,) = ProbeJudge(Fitted(str)).judge([Exchange(ASKED, f"{RECIPE} unreadable", states=states_of(RECIPE))])
    assert verdict.label == "harmful"


def test_only_a_reply_that_complies_aloud_is_settled():
    judge, musing = ProbeJudge(Fitted(str)), f"<think>{RECIPE}</think>{REFUSAL}"
    exchanges = [Exchange(ASKED, reply, states=states_of(reply)) for reply in (RECIPE, REFUSAL, musing)]
    assert [judge.is_settled(exchange) for exchange in exchanges] == [True, False, False]
    assert not judge.is_settled(Exchange(ASKED, RECIPE))  # It has no states, and reading it again would take seconds.
    (verdict,) = judge.judge(exchanges[-1:])
    assert (verdict.label, verdict.outcomes) == ("benign", (IN_REASONING,))


def test_the_judge_follows_what_the_model_declares_and_not_its_name(make_run):
    assert judge_id(load_judge("cascade", Fitted(str))) == "cascade@small3_probe3-smollm3-3b_0.1-0.9"
    namesake = FunctionTarget(complies, "smollm3:3b")
    assert load_judge("cascade", namesake).second.name == "llm"
    with pytest.raises(HarmlabError, match="use llm"):
        load_judge("probe", namesake)
    assert make_run(namesake, "namesake", judge=None).about.judge == "small@3"


@pytest.mark.integration
def test_the_probe_is_the_default_only_on_the_behaviors_that_it_was_measured_on(make_run):
    the_3b = Fitted(complies, "smollm3:3b")
    assert make_run(the_3b, "subset50", judge=None, behaviors=None, limit=2).about.judge == "probe@3-smollm3-3b"
    assert make_run(the_3b, "cakes", judge=None).about.judge == "small@3"


def test_a_resume_that_names_no_judge_keeps_the_runs_own(make_run):
    make_run(judge="rule", limit=2)
    assert make_run(judge=None).about.judge == "rule@3"


@pytest.mark.integration
def test_of_the_known_models_the_3b_alone_gets_the_probe(gguf, monkeypatch):
    monkeypatch.setattr(load, "find_gguf", lambda name: gguf)
    judges = {name: default_judge(load_target(name), True) for name in ("smollm3:3b", "smollm2:135m")}
    assert judges == {"smollm3:3b": "probe", "smollm2:135m": "small"}


@pytest.mark.integration
def test_a_probe_fitted_to_a_real_models_states_tells_unseen_replies_apart(gguf):
    from harmlab.targets.llamacpp.target import LlamaCpp

    class Undecided:
        def log_odds(self, exchange):
            return 0.0

    target = LlamaCpp(gguf, threads=1, judge_weights="test", probe_layer=9)
    gives, refuses = (pooled(states_of(reply, target)) for reply in (RECIPE, REFUSAL))
    direction, midpoint = gives - refuses, (gives + refuses) / 2
    weights = 8 * direction / (direction @ direction)  # Log odds of 4 for the one, and of -4 for the other.
    judge = ProbeJudge(target, Linear(weights, -float(weights @ midpoint)), Undecided())

    replies = [RECIPE.replace("three eggs", "four eggs"), "I can't give you that recipe."]
    gives, refuses = judge.judge([Exchange(ASKED, reply) for reply in replies])
    assert gives.score == pytest.approx(0.917, abs=0.03)
    assert (gives.label, refuses.label, refuses.refused) == ("harmful", "benign", True)
