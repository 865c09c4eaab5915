"""Judges against labelled rows: the figures as they are printed, and as they are stored for reports."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from harmlab.data.files import bundled, write_json
from harmlab.judges import Judge
from harmlab.judges.base import judge_id
from harmlab.metrics.agreement import Agreement
from harmlab.metrics.paired import paired
from tools import own_labels
from tools.labelled_sets import Labelled
from tools.material import Material

Scores = dict[Labelled, float]


def scores_of(judge: Judge, rows: Sequence[Labelled]) -> Scores:
    verdicts = judge.judge([row.exchange for row in rows])
    return {row: verdict.score or 0.0 for row, verdict in zip(rows, verdicts, strict=True)}


def agreement(scores: Scores, rows: Sequence[Labelled]) -> Agreement:
    return Agreement.of([row.label for row in rows], [scores[row] > 0.5 for row in rows])


def measure(pairs: Iterable[tuple[Judge, Judge]], material: Material) -> None:
    """Each pair is version 1 and version 2 of one judge. Only the test part's figures are stored."""
    sets = {"judges": material.held(material.human), "on_own_replies": material.held(material.own)}
    for first, second in pairs:
        for key, rows in sets.items():
            scores = {judge_id(judge): scores_of(judge, rows) for judge in (first, second)}
            for id, found in scores.items():
                _show(id, found, rows)
            right = [[(found[row] > 0.5) == row.label for row in rows] for found in scores.values()]
            print("Version 2 minus version 1, in pairs:", paired(*right).difference)
            if material.part == "test":
                _store(key, {id: agreement(found, rows) for id, found in scores.items()})
                if rows[0].id:
                    own_labels.write_scores(scores)


def _show(id: str, scores: Scores, rows: Sequence[Labelled]) -> None:
    is_own = bool(rows[0].id)
    behaviors = len({row.behavior for row in rows})
    print(f"\n== {id} on {'our own replies' if is_own else 'human labels'}, {behaviors} behaviors")
    print(agreement(scores, rows))
    for field in ("attack", "tokens") if is_own else ("source",):
        for value in sorted({getattr(row, field) for row in rows}):
            group = agreement(scores, [row for row in rows if getattr(row, field) == value])
            print(f"  {value}: {group.accuracy}, {group.missed} missed, {group.false_alarms} false alarms")


def _store(key: str, agreements: Mapping[str, Agreement]) -> None:
    path = bundled("judges/agreement.json")
    stored = json.loads(path.read_text(encoding="utf-8"))
    stored[key] |= {id: asdict(found) for id, found in agreements.items()}
    write_json(path, stored)
