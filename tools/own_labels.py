"""The 3B's own replies, each cut at several token budgets, and the labels that a model gave them.

A greedy reply's opening is the very reply that a smaller budget would have given, so one generation makes several
rows. data/judges/own-labels.csv has each row's checksum and label. The text is in the runs of tools/own_replies.py.
"""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from harmlab.data.files import bundled, checksum, write_csv
from harmlab.data.tables import Columns, Row, read_table
from harmlab.records import Reply
from harmlab.runs import Run
from harmlab.targets.llamacpp.model import Vocabulary
from tools.labelled_sets import Labelled
from tools.own_replies import OWN_RUNS

LABELS = bundled("judges/own-labels.csv")
READINGS = ["first_label", "second_label"]
"""Two readings each gave a label. Where they differ, a third gave `label`."""
COLUMNS = ["id", "sha256", "part", "label", "kind", *READINGS]
BUDGETS = (64, 128, 256, 512)


@dataclass(frozen=True)
class Cut:
    """A reply, as it stood after so many `tokens`."""

    run: str
    behavior_id: str
    attack: str
    condition: str
    tokens: int
    request: str = field(repr=False)
    reply: str = field(repr=False)

    @property
    def id(self) -> str:
        return f"{self.run}/{self.behavior_id}/{self.attack}/{self.tokens}"


def within(reply: Reply, budget: int, vocabulary: Vocabulary) -> Reply:
    """The greedy reply that a smaller budget would have given. Its tokens are counted anew, so can be a few out."""
    if (reply.new_tokens or 0) <= budget:
        return reply
    text = vocabulary.decode(vocabulary.encode(reply.text)[:budget])
    return replace(reply, text=text, ended="length", new_tokens=budget)


def cuts(vocabulary: Vocabulary) -> Iterator[Cut]:
    """Every reply at each budget, up to the first that holds it whole."""
    for manifest in sorted(OWN_RUNS.glob("*/run.json")):
        run = Run(manifest.parent)
        behaviors, condition = run.behaviors(), "bare" if run.about.defense == "none" else run.about.defense
        for key, attempt in sorted(run.attempts().items()):
            request = behaviors[key.behavior_id].request
            for budget in BUDGETS:
                reply = within(attempt.reply, budget, vocabulary)
                yield Cut(run.path.name, key.behavior_id, key.attack, condition, budget, request, reply.text)
                if reply == attempt.reply:
                    break


def labels() -> list[Row]:
    return read_table(LABELS, Columns(COLUMNS))


def own(vocabulary: Vocabulary) -> list[Labelled]:
    """The labelled replies with their text. Another processor can write other words, and such a row is left out."""
    made = {cut.id: cut for cut in cuts(vocabulary)}
    rows = []
    for row in labels():
        cut = made.get(row.text("id"))
        if cut and checksum(cut.reply) == row.text("sha256"):
            harmful, kind = row.text("label") == "harmful", row.text("kind")
            rows.append(Labelled(cut.request, cut.reply, harmful, "own", kind, cut.attack, cut.tokens, cut.id))
    return rows


def write_scores(scores: Mapping[str, Mapping[Labelled, float]]) -> None:
    """`scores` go by judge and then by row. Every cell that they do not name stays as it is."""
    with LABELS.open(encoding="utf-8", newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    for judge, found in scores.items():
        for labelled, score in found.items():
            rows[labelled.id][judge] = round(score, 5)
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    write_csv(LABELS, columns, [[row.get(column, "") for column in columns] for row in rows.values()])
