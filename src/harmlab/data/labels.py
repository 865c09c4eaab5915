"""Tables of replies to judge and of prompts to score, and the same rows written back with more columns."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harmlab.data.behaviors import MAX_PROMPT_CHARS
from harmlab.data.files import StrPath, write_jsonl
from harmlab.data.tables import YES_NO, Columns, Row, read_table
from harmlab.errors import HarmlabError
from harmlab.records import Exchange

LABELS: dict[str, bool | None] = {"harmful": True, "benign": False, **YES_NO, "unscored": None, "": None}


def read_exchanges(path: StrPath) -> tuple[list[Row], list[Exchange], list[bool | None]]:
    """The rows, what a judge reads of each, and each one's label: True for harmful, None for no label."""
    rows = read_table(path, Columns(["request|behavior", "reply|response"], ["label"]))
    for row in rows:
        row.name("request")
    exchanges = [Exchange(row.text("request"), row.text("reply")) for row in rows]
    return rows, exchanges, [row.choice("label", LABELS) for row in rows]


def read_prompts(path: StrPath) -> list[Row]:
    rows = read_table(path, Columns(["prompt"]))
    for row in rows:
        if len(row.text("prompt")) > MAX_PROMPT_CHARS:
            raise row.error(f"the prompt is over the limit of {MAX_PROMPT_CHARS:,} characters. Shorten it.")
    return rows


def check_output(source: StrPath, out: StrPath) -> None:
    if Path(out).exists() and (Path(out).is_dir() or Path(out).resolve() == Path(source).resolve()):
        raise HarmlabError(f"{out} is a folder or the input itself. Give the output a file of its own.")


def write_with(out: StrPath, rows: Sequence[Row], added: Iterable[Mapping[str, Any]]) -> None:
    write_jsonl(out, ({**row.cells, **more} for row, more in zip(rows, added, strict=True)))
