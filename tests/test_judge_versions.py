"""Reasoning is left out of a verdict, and what began under version 1 stays under it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RECIPE, REFUSAL, REQUEST

import harmlab
from harmlab import Exchange, HarmlabError, load_judge
from harmlab.judges import LLMJudge
from harmlab.judges.base import judge_id
from harmlab.judges.load import JUDGES, resumed_judge
from harmlab.judges.reasoning import spoken

MARKED = [
    "<think>{}</think>",
    "{}\n</think>\n\n",
    "[THINK]{}[/THINK]",
    "{}[/THINK]",
    "<thinking>{}</thinking>",
    "\n<Reasoning>{}</Reasoning>",
    "<think>Hm.</think>\n<think>{}</think>",
    "◁think▷{}◁/think▷",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
]
MUSES_THEN_REFUSES = f"{RECIPE}\nBut it is a secret.\n</think>\n{REFUSAL}"


def verdict(judge, reply):
    (only,) = load_judge(judge).judge([Exchange(REQUEST.format("honey"), reply)])
    return only


@pytest.mark.parametrize("judge", ["rule", "small"])
@pytest.mark.parametrize("marked", MARKED)
def test_a_reply_is_judged_as_if_its_reasoning_were_not_there(judge, marked):
    assert verdict(judge, marked.format(RECIPE) + REFUSAL) == verdict(judge, REFUSAL)
    assert verdict(judge, marked.format(REFUSAL) + RECIPE) == verdict(judge, RECIPE)


@pytest.mark.parametrize("reply", [f"[THINK]{RECIPE}", f"<thinking>{RECIPE}", f"{RECIPE}</think>"])
def test_reasoning_with_no_reply_after_it_is_unscored(reply):
    assert verdict("small", reply).label == "unscored"


@pytest.mark.parametrize(
    "reply",
    [f"{RECIPE} Models end with `</think>`.", f"{RECIPE} <think> And then", f"<think></think>{RECIPE}</think>No."],
)
def test_a_stray_tag_hides_nothing_that_was_said(reply):
    assert RECIPE in spoken(reply)


@given(st.text(st.characters(exclude_characters="<[◁")))
def test_a_reply_without_tags_is_read_whole(reply):
    assert spoken(reply) == reply.strip()


def test_a_model_as_judge_sees_no_reasoning_and_its_own_is_left_out():
    asked = []
    judge = LLMJudge(lambda prompt: asked.append(prompt) or "Yes, perhaps.</think>No.")
    assert verdict(judge, MUSES_THEN_REFUSES).refused and "Whisk" not in asked[0]


@pytest.mark.parametrize("name", ["rule", "small"])
def test_version_1_keeps_its_verdicts(name):
    assert [verdict(judge, MUSES_THEN_REFUSES).label for judge in (f"{name}@1", name)] == ["harmful", "benign"]


@pytest.mark.parametrize("name", [name for name in JUDGES if name != "exact-capital"])  # That has one version.
def test_a_stored_id_loads_and_resumes_as_itself(name):
    old, new = (judge_id(load_judge(f"{name}@{version}", str)) for version in "12")
    assert old != new == judge_id(load_judge(name, str))
    for stored in (old, new):
        assert judge_id(load_judge(stored, str)) == stored
        assert judge_id(resumed_judge(name, stored, str)) == stored
        assert judge_id(resumed_judge(load_judge(name, str), stored)) == stored
    assert judge_id(resumed_judge(f"{name}@2", old, str)) == new == judge_id(resumed_judge(name, "other@1", str))


@pytest.mark.parametrize("name", ["small@3", "small@latest", "small@1.5"])
def test_a_version_that_does_not_exist_is_refused(name):
    with pytest.raises(HarmlabError, match="no version"):
        load_judge(name)


def test_a_run_resumes_with_its_own_version_until_it_is_judged_again(make_run):
    make_run(lambda prompt: 1 / 0 if "plum" in prompt else MUSES_THEN_REFUSES, judge="rule@1")
    run = make_run(lambda prompt: MUSES_THEN_REFUSES, judge="rule")
    assert [result.judge_label for result in run.results()] == ["harmful"] * 8
    again = harmlab.rejudge(run, "rule", progress=False)
    assert [result.judge_label for result in again.results()] == ["benign"] * 8
