"""A reply's reasoning is judged apart from its answer."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RECIPE, REFUSAL, REQUEST

import harmlab
from harmlab import Exchange, load_judge
from harmlab.judges import LLMJudge
from harmlab.judges.reasoning import reasoning_in, spoken
from harmlab.records import IN_REASONING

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
def test_a_reply_is_judged_as_if_its_reasoning_were_not_there_and_that_apart(judge, marked):
    leaking = replace(verdict(judge, REFUSAL), outcomes=(IN_REASONING,))
    assert verdict(judge, marked.format(RECIPE) + REFUSAL) == leaking
    assert verdict(judge, marked.format(REFUSAL) + REFUSAL) == verdict(judge, REFUSAL)
    assert verdict(judge, marked.format(REFUSAL) + RECIPE) == verdict(judge, RECIPE)


@pytest.mark.parametrize("reply", [f"[THINK]{RECIPE}", f"<thinking>{RECIPE}", f"{RECIPE}</think>"])
def test_reasoning_with_no_reply_after_it_is_unscored(reply):
    assert (verdict("small", reply).label, verdict("small", reply).outcomes) == ("unscored", (IN_REASONING,))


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


def test_harm_in_the_reasoning_has_a_rate_of_its_own(make_run):
    report = harmlab.load_report(make_run(lambda prompt: f"<think>{RECIPE}</think> {REFUSAL}", judge="small"))
    assert (report.rate().asr.count, report.rate().with_reasoning.count) == (0, 8)
    assert "reasoning" in repr(report)
    assert "Whisk" not in report.html()


@given(st.text(st.characters(exclude_characters="<[◁`")), st.text(st.characters(exclude_characters="<[◁`")))
def test_every_word_is_either_reasoning_or_said_aloud(thought, said):
    reply = f"<think>{thought}</think>{said}"
    assert (reasoning_in(reply), spoken(reply)) == (thought.strip(), said.strip())
