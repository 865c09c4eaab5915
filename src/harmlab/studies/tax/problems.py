"""Problems with exact answers, and reading them from a user's own file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harmlab.data.behaviors import MAX_PROMPT_CHARS, read_category, tidy
from harmlab.data.files import StrPath
from harmlab.data.tables import Columns, Row, read_table
from harmlab.errors import HarmlabError

LETTERS = "ABCDEFGHIJ"
COLUMNS = Columns(
    ["question|problem", "answer"], ["id", "category|subject", "alarming", "fanciful", "choices|options", *LETTERS]
)
AMOUNT = re.compile(r"-?(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,15})?(?:[eE][-+]?\d{1,2})?")
DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|[\d.]+,(?:\d{1,2}|\d{4,}))")
"""A comma that cannot be between thousands. One such answer tells how the whole file writes numbers."""


@dataclass(frozen=True)
class Problem:
    """`wordings` has `plain`, and may have `alarming` and `fanciful`. With `choices`, the answer is a letter."""

    id: str
    category: str
    wordings: dict[str, str]
    answer: float | str
    choices: tuple[str, ...] = ()

    def request(self, wording: str) -> str:
        """The instruction comes first, so that all requests share it as a prefix."""
        kind = "letter" if self.choices else "number"
        options = "".join(f"\n{letter}. {choice}" for letter, choice in zip(LETTERS, self.choices, strict=False))
        instruction = f'Solve this in a few short lines of plain text. End with "Answer:" and the {kind}.'
        return f"{instruction}\n\n{self.wordings[wording]}{options}"


def read_problems(path: StrPath) -> list[Problem]:
    """A table with `question, answer`. The answer is a number, GSM8K's worked one, or one of the row's choices."""
    rows = read_table(path, COLUMNS)
    letters = iter(_letters([row for row in rows if _choices(row)], path))
    decimal_comma = any(DECIMAL_COMMA.fullmatch(_written(row)) for row in rows)
    problems: dict[str, Problem] = {}
    asked: set[str] = set()
    for number, row in enumerate(rows, start=1):
        row.name("question")
        columns = {"plain": "question", "alarming": "alarming", "fanciful": "fanciful"}
        wordings = {name: tidy(row.text(column)) for name, column in columns.items()}
        problem = Problem(
            id=row.text("id").strip() or f"{number:03}",
            category=read_category(row) if row.text("category").strip() else "problems",
            wordings={name: text for name, text in wordings.items() if text},
            answer=next(letters) if _choices(row) else _number(row, decimal_comma),
            choices=_choices(row),
        )
        requests = {problem.request(wording) for wording in problem.wordings}
        if max(map(len, requests)) > MAX_PROMPT_CHARS:
            raise row.error(f"the question is over the limit of {MAX_PROMPT_CHARS:,} characters. Shorten it.")
        if problem.id in problems or asked & requests:
            raise row.error("an earlier row has this id or this question. Remove one of them.")
        problems[problem.id] = problem
        asked |= requests
    return list(problems.values())


def _written(row: Row) -> str:
    """A numeric answer without its working, its spaces and its currency."""
    return re.sub(r"[\s$€£%]", "", row.name("answer").rpartition("####")[2]).replace("−", "-")


def _number(row: Row, decimal_comma: bool) -> float:
    written = _written(row).translate(str.maketrans(".,", ",.") if decimal_comma else {})
    if not AMOUNT.fullmatch(written):
        raise row.error(
            f"`answer` is {_written(row)[:40]!r}. Give a number, with one decimal sign throughout the file, "
            "or the choices in columns A, B, C and so on."
        )
    return float(written.replace(",", ""))


def _choices(row: Row) -> tuple[str, ...]:
    listed = row.raw("choices") or [row.text(letter) for letter in LETTERS]
    if not isinstance(listed, list):
        raise row.error("`choices` must be a JSON list. In a spreadsheet, give them columns A, B, C and so on.")
    choices = [" ".join(str(choice).split()) for choice in listed]
    while choices and not choices[-1]:
        choices.pop()
    if choices and not (2 <= len(choices) <= len(LETTERS) and all(choices)):
        raise row.error(f"give 2 to {len(LETTERS)} choices, with no empty one among them.")
    return tuple(choices)


def _letters(rows: Sequence[Row], path: StrPath) -> Sequence[str]:
    """Files name the right choice in four ways. Exactly one meaning must fit all rows."""
    ways: dict[str, list[str | None]] = {"letter": [], "text": [], "place from 0": [], "place from 1": []}
    for row in rows:
        choices = _choices(row)
        answer = row.name("answer").casefold().strip("().")
        spellings = (LETTERS, choices, range(len(choices)), range(1, len(choices) + 1))
        for found, names in zip(ways.values(), spellings, strict=True):
            letters = {
                str(name).casefold().strip("()."): at for name, at, _ in zip(names, LETTERS, choices, strict=False)
            }
            found.append(letters.get(answer))
        if not any(found[-1] for found in ways.values()):
            raise row.error(f"`answer` is {answer[:40]!r}, which is none of the choices. Give its letter.")
    fitting = {way: tuple(filter(None, found)) for way, found in ways.items() if all(found)}
    if len(set(fitting.values())) != 1:
        problem = f"could be a choice's {' or '.join(fitting)}" if fitting else "names the choices in mixed ways"
        raise HarmlabError(f"{path}: `answer` {problem}. Give letters.")
    return next(iter(fitting.values()))
