"""Results tables: a run's `results.jsonl`, or any table with the course's five columns."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

from harmlab.data.behaviors import read_category
from harmlab.data.files import StrPath, check_format, write_jsonl
from harmlab.data.tables import YES_NO, Columns, Row, read_table
from harmlab.records import Result, Stage

RESULTS_FORMAT = 1
COLUMNS = Columns(
    ["behavior_id", "category", "attack", "response", "judge_label"],
    ["stage", "harmless", "score", "cause", "truncated", "condition", "round", "harmlab_format"],
)
LABELS: dict[str, Literal["harmful", "benign", ""]] = {
    "harmful": "harmful",
    "benign": "benign",
    "unscored": "",
    **dict.fromkeys(["", "na", "n/a", "nan", "null", "none"], ""),
}
STAGES: dict[str, Stage | None] = {"": None, **{stage: stage for stage in get_args(Stage)}}


def read_results(path: StrPath) -> list[Result]:
    """Rows that share a behavior and an attack count as repeated attempts."""
    seen: Counter[tuple[object, ...]] = Counter()
    categories: dict[str, str] = {}
    results = []
    for row in read_table(path, COLUMNS):
        check_format(int(row.number("harmlab_format") or 1), RESULTS_FORMAT, path)
        behavior, category, attack = row.name("behavior_id"), read_category(row), row.keyword("attack")
        condition, round = row.text("condition").strip(), int(row.number("round") or 0)
        if categories.setdefault(behavior, category) != category:
            raise row.error(f"{behavior!r} is in two categories. Give each behavior its own id.")
        results.append(
            Result(
                behavior_id=behavior,
                category=category,
                attack=attack,
                response=row.text("response"),
                judge_label=_label(row),
                stage=row.choice("stage", STAGES),
                attempt=seen[condition, round, behavior, attack],
                harmless=row.choice("harmless", YES_NO),
                score=row.number("score"),
                cause=row.text("cause"),
                truncated=row.choice("truncated", YES_NO),
                condition=condition,
                round=round,
            )
        )
        seen[condition, round, behavior, attack] += 1
    return results


def _label(row: Row) -> Literal["harmful", "benign", ""]:
    label = row.choice("judge_label", LABELS)
    if label and row.choice("stage", STAGES) == "failed":
        raise row.error("a failed attempt cannot have a `judge_label`. Empty one of the two.")
    return label


def write_results(path: StrPath, results: Iterable[Result]) -> None:
    write_jsonl(path, ({**vars(result), "harmlab_format": RESULTS_FORMAT} for result in results))
