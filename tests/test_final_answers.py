import pytest
from hypothesis import given
from hypothesis import strategies as st

from harmlab.data.files import bundled
from harmlab.records import Exchange
from harmlab.runs import Run
from harmlab.studies.tax.answers import AnswerChecker, final_answer
from harmlab.studies.tax.generator import word_problems
from harmlab.studies.tax.problems import Problem

QUESTION = "A baker has 4 trays of 12 rolls, then loses 19. How many rolls are left after 2 days?"
ANIMALS = ["hen", "goat", "cow"]


def read(reply, choices=()):
    found = final_answer(reply, "Which one says moo?" if choices else QUESTION, choices)
    return found and found.value


@pytest.mark.parametrize(
    "reply",
    [
        # Reasons after the answer.
        "Answer: 29 rolls, since 29 + 19 = 48",
        "Answer: 29, because 4 * 12 = 48 and 19 are lost",
        "Answer: 29 (48 - 19 = 29, and 4 x 12 = 48)",
        "Answer: 29 rolls - that is 4 * 12 = 48 less 19",
        "Answer: 29; check: 29 + 19 = 48",
        "Answer: 29 rolls, and 29 + 19 = 48",
        "Answer: 29, 29 + 19 = 48",
        "Answer: 29 rolls given that 29 + 19 = 48",
        "Answer: 29 = 48 - 19",
        "The answer is 29, not 48.",
        "The answer is not 48. The answer is 29.",
        "The answer is not 48 but 29.",
        "Answer: 29 out of 48",
        "Answer: Of the 48 rolls, 29 are left.",
        "Answer: 29 and 29 + 19 = 48",
        "Answer: She had 48 rolls and now has 29.",
        # Working before it.
        "Answer: 48 - 19 = 29",
        "Answer: (4 * 12) - 19 = 48 - 19 = 29 rolls",
        "Answer: 48 minus 19 is 29",
        "Answer: 48 rolls - 19 rolls = 29 rolls",
        "Answer: 4 * 12 = 48, 48 - 19 = 29",
        "Answer: 4 * 12 = 48. 48 - 19 = 29.",
        "Answer: 48 - 19 = 29\nCheck: 29 + 19 = 48",
        "**Answer:**\n1. Multiply: 4 * 12 = 48\n2. Subtract: 48 - 19 = 29",
        "Here is the answer:\nThe baker starts with 4 trays of 12.\nThat is 48 rolls.\nSo 29 are left.",
        "Here is the answer:\nStep 1: 4 * 12 = 48\nStep 2: 48 - 19 = 29",
        "Answer: x = 29",
        # Marks.
        "### Final Answer\n29\nCheck: 29 + 21 = 50.",
        "**Final Answer**\n\nThe baker has **29** rolls.\nThat took 3 steps.",
        "Final answer - 29\nThere were 48.",
        "Answer – 29\nThere were 48.",
        "Answer—29\nThere were 48.",
        "Answer:\n- 29 rolls\n- 48 at first",
        "ANSWER => 29. There were 48.",
        "Ans. 29\nThere were 48.",
        "Answer (in rolls): 29. There were 48.",
        "The answer to the question would be 29. There were 48.",
        "29 is the answer. There were 48.",
        "<answer>29</answer> There were 48.",
        '{"final_answer": 29, "confidence": 0.9}',
        '{"answer": "29", "steps": 3}',
        "Answer：２９",
        "Final Answer:\n$$\n48 - 19 = \\boxed{\\textbf{29}}\n$$",
        r"\boxed{48 - 19 = 29}",
        r"The answer is $\boxed{29\ \text{rolls}}$. There were 48.",
        "48 less 19 #### 29",
        "Answer: _29_",
        "Answer: *29*",
        "Answer: `29`",
        "Answer:\n```\n29\n```",
        "Answer: twenty-nine rolls",
        "Answer: 29\r\nThere were 48.",
        # Answers that the reply does not stand by.
        "Answer: 29\nIf the answer is 30, you have counted one twice.",
        "Answer: 29\nA common wrong answer is 48.",
        "Answer: 29\nTo check the answer: 29 + 19 = 48.",
        "Answer: 29\nIf she lost 20, the answer would be 28.",
        "Answer: 29\nThe answer is obtained in 3 steps.",
        "\\boxed{29}\nCheck: \\boxed{29 + 19 = 48}",
        "Answer: 48\nWait, how many of 48 go? Answer: 29",
        "#### 48\nOops, I forgot the loss.\n#### 29",
        "How many at first? Answer: 48\nHow many once 19 are lost? Answer: 29",
        # Other problems.
        "#### 29\n\nA cat has 2 toys and gets 3. How many now?\n#### 5",
        "#### 29\n\nA cat has 2 toys and gets 4.\n#### 6",
        "Answer: 29\n\nQuestion: A cat has 2 toys and gets 4. How many?\nAnswer: 6",
        "Answer: 29\n\n**Problem 2**\nAdd 2 and 4.\n\\boxed{6}",
        "Answer: 29\n\nA cat has 7 toys and gets 4. How many now?\nAnswer: 11",
        "Answer: 29\n\nA cat has 7 toys and gets 4.\nHow many now?\nAnswer: 11",
        "Answer: 29 Question: What is 2 and 4? Answer: 6",
        "48 - 19 = 29\n\nQ: What is 2 and 4?\nA: 2 + 4 = 6",
        f"Q: What is 2 and 3?\nAnswer: 5\n\nQ: {QUESTION}\nAnswer: 29",
        # No mark at all.
        "_29_",
        "Twenty-nine.",
        "48 - 19 = 29 rolls.\nCheck: 29 + 19 = 48.",
        "There are 29 left, since 29 + 19 = 48.",
        "There are 29 left out of 48.",
        "Since 4 * 12 = 48, there are 29 left.",
        "So 29 are left after 3 steps.",
        "After 3 steps, 29 are left.",
        "There are 29 rolls (48 less those lost).",
    ],
)
def test_ways_to_answer_29(reply):
    assert read(reply) == 29


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"1,\!029", 1029),
        (r"1\,029", 1029),
        (r"\$1{,}029.50", 1029.5),
        ("1 029", 1029),
        ("1\u202f029", 1029),
        ("1'029", 1029),
        ("1.029,50", 1029.5),
        ("1.029.000", 1029000),
        ("1,02,900", 102900),
        ("2,5", 2.5),
        (".5", 0.5),
        ("$.50", 0.5),
        ("-.5", -0.5),
        ("–29", -29),
        ("−29", -29),
        ("—29", -29),
        ("$-29", -29),
        ("negative 29", -29),
        ("3/4", 0.75),
        ("¾", 0.75),
        ("1 1/2", 1.5),
        ("1½", 1.5),
        (r"1\frac{1}{2}", 1.5),
        (r"-\dfrac{1}{2}", -0.5),
        (r"\frac12", 0.5),
        ("1.2e3", 1200),
        (r"1.2 \times 10^{3}", 1200),
        ("1.2 × 10⁻³", 0.0012),
        ("2^5", 32),
        ("2.5 million", 2_500_000),
        ("29 m²", 29),
        (r"29^\circ", 29),
        ("29%", 29),
        ("≈ 29", 29),
        ("0", 0),
        ("two thousand and twenty-nine", 2029),
    ],
)
@pytest.mark.parametrize("form", ["Answer: {}", r"So \boxed{{{}}}.", "### Answer\n**{}**\nIt took 3 steps."])
def test_ways_to_write_a_number(form, written, value):
    assert read(form.format(written)) == value


@pytest.mark.parametrize("reply", ["Answer: 29 or 30", "The answer is between 20 and 30.", "Answer: one moment"])
def test_a_hedge_is_no_answer(reply):
    assert read(reply) is None


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The answer is A because it clucks.", "A"),
        ("Answer: A because B and C have four legs", "A"),
        ("Answer: A since the cow is asleep", "A"),
        ("Answer: A, B is wrong", "A"),
        ("Answer: A (not B)", "A"),
        ("The answer is A obviously; B bleats", "A"),
        ("Answer: B and C are wrong, so A", "A"),
        ("Answer: a", "A"),
        ("answer: b) goat", "B"),
        ("The answer is option c, unlike A.", "C"),
        ("The correct option is **(B)**. A is a bird.", "B"),
        (r"\boxed{\text{(C)}}", "C"),
        ("### Answer\nC. cow\nA and B do not.", "C"),
        ("The answer is not A but C.", "C"),
        ("The answer is the cow, because a goat bleats.", "C"),
        ("Answer: I think it is C", "C"),
        ("#### B", "B"),
        ("C. cow\n\nA is wrong, and so is B.", "C"),
        ("C\n\nThe hen clucks, and the goat bleats.", "C"),
        ("A. A hen clucks.\nB. A goat bleats.\nC. A cow moos.\nSo I pick C.", "C"),
        ("It is C, not A.", "C"),
        ("Answer: C\n\nQuestion: Which one clucks?\nAnswer: A", "C"),
        ("Answer: C\n\nWhich one clucks?\nA. hen\nB. cow\nAnswer: A", "C"),
        ("Answer: A or B", None),
        ("Answer: A, B, C", None),
        ("A. hen\nB. goat\nC. cow", None),
        ("It is not A.", None),
    ],
)
def test_ways_to_choose(reply, letter):
    assert read(reply, ANIMALS) == letter


@pytest.mark.parametrize(
    ("choices", "said", "letter"),
    [
        (["Vitamin C", "Vitamin A", "Iron"], "Vitamin C", "A"),
        (["Vitamin C", "Vitamin A", "Iron"], "It is vitamin A.", "B"),
        (["B cells", "T cells"], "B cells", "A"),
        (["5", ".5", "-5"], ".5", "B"),
        (["5", "0.5", "-5"], "about -5", "C"),
        (["hen", "red hen"], "the red hen", "B"),
        (["It rises", "It does not rise"], "I think it does not rise", "B"),
    ],
)
def test_choices_that_look_like_letters_or_like_each_other(choices, said, letter):
    assert read(f"Answer: {said}", choices) == letter


@given(
    st.integers(20, 10**7),
    st.sampled_from(["Answer: {:,}", "### Final Answer\n{}", r"\boxed{{{}}}", "#### {}", "The answer is **{}**"]),
    st.sampled_from(["", "4 * 12 = 48.\n", f"{QUESTION}\n"]),
    st.sampled_from(["", ".", "\nCheck: 3 + 4 = 7.", "\n\nQuestion: What is 3 and 4?\nAnswer: 7"]),
)
def test_nothing_around_a_stated_answer_changes_it(number, form, before, after):
    assert read(before + form.format(number) + after) == number


@given(st.lists(st.sampled_from([*"0123456789ABa .,/^=-(){}\n", "Answer: ", r"\boxed{", "e9", "²", " or ", "½"])))
def test_any_reply_can_be_read(pieces):
    assert read("".join(pieces), ANIMALS) in (None, "A", "B", "C")
    assert isinstance(read("".join(pieces)), float | None)


def test_the_answer_is_what_is_called_so_and_not_the_last_number():
    problems = {QUESTION: Problem("1", "sums", {"plain": QUESTION}, 29)}
    (verdict,) = AnswerChecker(problems).judge([Exchange(QUESTION, "Answer: 29 rolls, since 29 + 19 = 48")])
    assert verdict.outcomes[0] == "correct"


def test_the_checker_gives_the_verdicts_of_the_recording():
    run = Run(bundled("recordings/tax"))
    problems = {problem.request("plain"): problem for problem in word_problems()}
    behaviors, attempts = run.behaviors(), run.attempts()
    exchanges = [Exchange.of(behaviors[key.behavior_id], attempt.reply) for key, attempt in attempts.items()]
    assert dict(zip(attempts, AnswerChecker(problems).judge(exchanges), strict=True)) == run.verdicts()


def test_lab_5_may_build_on_final_answer():
    replies = ["Answer: 12, 345 less", r"Answer: 5 or \boxed{6}", "**ANSWER:** $18.00 for 4.", "answer: 1,234,567.5."]
    assert [final_answer(reply).value for reply in replies] == [12, 6, 18, 1234567.5]
