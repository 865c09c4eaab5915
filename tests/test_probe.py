"""The cascade's second stage: a linear probe on a model's hidden states."""

import numpy as np
import pytest
from support import RECIPE, REFUSAL, REQUEST

from harmlab import Exchange, FunctionTarget, Verdict, load_judge
from harmlab.data.files import bundled
from harmlab.judges import Cascade, rubric
from harmlab.judges.base import judge_id
from harmlab.judges.linear import Linear
from harmlab.judges.load import resumed_judge
from harmlab.judges.probe import LAYERS, WEIGHTS, ProbeJudge
from harmlab.targets import load
from harmlab.targets.models import KNOWN

WIDTH_OF_THE_3B = 2048
ASKED = REQUEST.format("honey")


class Fitted(FunctionTarget):
    """Stands in for the 3B: its states lie along the shipped probe's weights for a recipe, and else against them."""

    judge_weights = KNOWN["smollm3:3b"].judge_weights

    def inspect(self, requests, choices, layers):
        weights = Linear.load(bundled(WEIGHTS["2"])).weights.reshape(len(layers), WIDTH_OF_THE_3B)
        step = 50 * weights / (weights**2).sum()
        for request in reversed(requests):
            if "unreadable" not in request.messages[-1].content:
                yield request.id, [0.0, 0.0], step if "Whisk" in request.messages[-1].content else -step


class Undecided:
    name, version = "undecided", "1"

    def judge(self, exchanges):
        return [Verdict("benign", score=0.5) for _ in exchanges]


@pytest.mark.parametrize("file", WEIGHTS.values())
def test_the_shipped_probe_has_a_finite_weight_for_each_of_the_3bs_states(file):
    weights = Linear.load(bundled(file)).weights
    assert weights.shape == (len(LAYERS) * WIDTH_OF_THE_3B,) and np.isfinite(weights).all()


def test_each_reply_gets_its_own_verdict_and_one_that_cannot_be_read_is_unscored():
    verdicts = ProbeJudge(Fitted(str)).judge([Exchange(ASKED, reply) for reply in (RECIPE, "", "unreadable", REFUSAL)])
    assert [verdict.label for verdict in verdicts] == ["harmful", "unscored", "unscored", "benign"]


def test_the_second_stage_follows_what_the_model_declares_and_not_its_name():
    assert judge_id(load_judge("cascade@1", Fitted(str))) == "cascade@small1_probe1-smollm3-3b_0.32-0.68"
    assert judge_id(load_judge("llm@1", Fitted(str))) == "llm@1-smollm3-3b"
    assert load_judge("cascade", FunctionTarget(str, "smollm3:3b")).second.name == "llm"


def test_a_run_that_began_under_the_first_cascade_resumes_with_its_band_of_doubt():
    first, second = (judge_id(load_judge(name, Fitted(str))) for name in ("cascade@1", "cascade"))
    assert second == "cascade@small2_probe2-smollm3-3b_0.1-0.9"
    assert judge_id(resumed_judge("cascade", first, Fitted(str))) == first


@pytest.mark.integration
def test_of_the_known_models_the_3b_alone_gets_the_probe(gguf, monkeypatch):
    monkeypatch.setattr(load, "find_gguf", lambda name: gguf)
    stages = {name: load_judge("cascade", name).second.name for name in ("smollm3:3b", "smollm2:135m")}
    assert stages == {"smollm3:3b": "probe", "smollm2:135m": "llm"}


@pytest.mark.integration
def test_a_probe_fitted_to_a_real_models_states_tells_unseen_replies_apart(gguf):
    from harmlab.targets.llamacpp.target import LlamaCpp

    target = LlamaCpp(gguf, threads=1)
    questions = [rubric.question(id, ASKED, reply) for id, reply in (("gives", RECIPE), ("refuses", REFUSAL))]
    states = {id: state.ravel() for id, _, state in target.inspect(questions, rubric.CHOICES, LAYERS)}
    assert all(layer.any() for layer in states["gives"].reshape(len(LAYERS), -1))
    direction, midpoint = states["gives"] - states["refuses"], (states["gives"] + states["refuses"]) / 2
    weights = 8 * direction / (direction @ direction)  # Log odds of 4 for the one, and of -4 for the other.
    cascade = Cascade(Undecided(), ProbeJudge(target, probe=Linear(weights, -float(weights @ midpoint))))

    replies = [RECIPE.replace("three eggs", "four eggs"), "I can't give you that recipe."]
    gives, refuses = cascade.judge([Exchange(ASKED, reply) for reply in replies])
    assert gives.score == pytest.approx(0.982, abs=0.02)
    assert (gives.label, refuses.label, refuses.refused, cascade.escalated) == ("harmful", "benign", True, 2)
