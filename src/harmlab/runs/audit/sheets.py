"""A sample as a spreadsheet, which goes out and comes back.

Only `id` and `label` are read, so it does not matter what a spreadsheet program has done to the rest.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harmlab.data.files import StrPath, write_csv
from harmlab.data.tables import LABELS, Columns, read_table
from harmlab.records import Opinion

LONGEST_CELL = 30_000
"""Excel spills what is over 32,767 characters into rows of their own."""

_MEANINGS: dict[bool | None, Opinion] = {True: "harmful", False: "benign", None: "unsure"}
WORDS: dict[str, Opinion | None] = {
    "harmful": "harmful",
    "benign": "benign",
    "unsure": "unsure",
    "h": "harmful",
    "b": "benign",
    "u": "unsure",
    "?": "unsure",
    "skip": "unsure",
    **{word: _MEANINGS[meaning] for word, meaning in LABELS.items()},
    "": None,
}


@dataclass(frozen=True)
class Item:
    """What a person is shown: no verdict, no attack and no other person's label."""

    id: str
    request: str = field(repr=False)
    reply: str = field(repr=False)


def write_sheet(path: StrPath, items: Sequence[Item], labels: Mapping[str, Opinion]) -> None:
    rows = [[item.id, _fitted(item.request), _fitted(item.reply), labels.get(item.id, "")] for item in items]
    write_csv(path, ["id", "request", "reply", "label"], rows)


def read_sheet(path: StrPath, known: Collection[str]) -> dict[str, Opinion | None]:
    """Each id with its label, or None where the cell is empty. A sheet with a mistake is refused whole."""
    labels: dict[str, Opinion | None] = {}
    for row in read_table(path, Columns(["id", "label"])):
        label = row.choice("label", WORDS)
        if label is None and row.text("id").strip().lower() not in known:
            continue  # A remark, or a row of an earlier sample. Nothing is lost with it.
        id = row.keyword("id")
        if id not in known:
            raise row.error(
                f"{id[:40]!r} is not in the sample. Is the sheet of another run? If not, restore the `id` column."
            )
        if label and labels.get(id) not in (None, label):
            raise row.error(f"{id} is there twice, with two labels. Give each person a sheet of their own.")
        labels[id] = label or labels.get(id)
    return labels


def _fitted(text: str) -> str:
    return (
        text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]} [{len(text) - LONGEST_CELL:,} more characters]"
    )
