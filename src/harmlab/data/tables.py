"""The one table reader: CSV, TSV, JSON or JSON Lines, as people and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from harmlab.data.files import MAX_FILE_BYTES, StrPath, read_text
from harmlab.errors import HarmlabError

MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 30
YES_NO = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "no", "n", "0", "0.0", ""], False
)

T = TypeVar("T")


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """A name without its case, spaces or punctuation.

    >>> fold(" Behavior ID"), fold("behaviour_id")
    ('behaviorid', 'behaviorid')
    """
    return re.sub(r"[\W_]", "", name.casefold()).replace("behaviour", "behavior")


@dataclass(frozen=True)
class Row:
    """One row, which knows where it stands so that its errors can say so."""

    cells: dict[str, Any]
    where: str

    def raw(self, column: str) -> Any:
        return self.cells.get(column)

    def text(self, column: str) -> str:
        """A cell exactly as written, or "" when it is empty."""
        value = self.raw(column)
        if isinstance(value, list | dict):
            raise self.error(f"`{column}` must be text, not a list or an object.")
        return "" if value is None or value != value else str(value)

    def name(self, column: str) -> str:
        """A cell that must be filled in, without stray spaces."""
        if name := " ".join(self.text(column).split()):
            return name
        raise self.error(f"`{column}` is empty. Fill it in or remove the row.")

    def keyword(self, column: str) -> str:
        """A name that rows are grouped by, in one spelling however it was typed."""
        name = unicodedata.normalize("NFKC", self.name(column)).lower()
        return name.rstrip(".") or name

    def choice(self, column: str, meanings: Mapping[str, T]) -> T:
        """The meaning of a cell that holds one of a few words, in any case."""
        word = self.text(column).strip().casefold()
        if word not in meanings:
            known = ", ".join(filter(None, meanings))
            raise self.error(f"`{column}` is {word[:40]!r}. Use one of: {known}.")
        return meanings[word]

    def number(self, column: str) -> float | None:
        """A small number, with a decimal point or comma, or None when the cell is empty."""
        text = self.text(column).strip()
        if text and not re.fullmatch(r"[-+]?(\d{1,15}([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2}|[eE]-\d+)?", text):
            raise self.error(f"`{column}` is {text[:40]!r}, which is not a number.")
        return float(text.replace(",", ".")) if text else None

    def error(self, problem: str) -> HarmlabError:
        return HarmlabError(f"{self.where}: {problem}")


class Columns:
    """The columns that a table must have and may have. `a|b` is the column `a`, also known as `b`."""

    def __init__(self, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self.required = [column.split("|")[0] for column in required]
        self._names = {
            fold(alias): column.split("|")[0] for column in (*required, *optional) for alias in column.split("|")
        }

    def rename(self, header: Sequence[str]) -> list[str]:
        """The header in our spelling. An alias stands aside when the column is there by its own name."""
        present = {fold(name) for name in header}
        renamed = []
        for name in header:
            ours = self._names.get(fold(name), name.strip())
            renamed.append(name.strip() if fold(ours) in present - {fold(name)} else ours)
        return renamed

    def missing(self, header: Sequence[str]) -> list[str]:
        renamed = self.rename(header)
        return [column for column in self.required if column not in renamed]


def unfenced(text: str) -> str:
    """What stands inside a Markdown fence, as pasted from a chat. Its lines keep their numbers."""
    fenced = re.fullmatch(r"\s*```\w*(\r?\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] if fenced else text


def read_table(path: StrPath, columns: Columns) -> list[Row]:
    """The rows of a file. Its content, not its extension, says which format it has."""
    return parse_table(read_text(path), columns, str(path))


def parse_table(text: str, columns: Columns, source: str) -> list[Row]:
    if text.startswith("PK\x03\x04"):
        raise HarmlabError(f"{source} is a workbook or a zip file. Save the sheet as CSV.")
    text = unfenced(text)
    parse = _json_rows if re.match(r"\s*(\{|\[\s*[\[{\]])", text) else _delimited_rows
    rows = list(islice(parse(text, columns, source), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise HarmlabError(f"{source} is over the limit of {MAX_ROWS:,} rows. Split it.")
    if not rows:
        raise HarmlabError(f"{source} has no rows. Add at least one.")
    return rows


def _checked_header(header: Sequence[str], columns: Columns, where: str) -> list[str]:
    if missing := columns.missing(header):
        raise HarmlabError(f"{where} has no column {', '.join(missing)}. It needs: {', '.join(columns.required)}.")
    names = columns.rename(header)
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise HarmlabError(f"{where} has the column {', '.join(sorted(twice))} twice. Remove one.")
    return names


def _json_rows(text: str, columns: Columns, source: str) -> Iterator[Row]:
    """Objects one after another, in an array, or in an object's only array."""
    values = list(_json_values(text, source))
    if len(values) == 1 and isinstance(values[0], dict) and columns.missing(list(values[0])):
        arrays = [value for value in values[0].values() if isinstance(value, list)]
        values = arrays if len(arrays) == 1 else values
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    if not all(isinstance(value, dict) for value in values):
        raise HarmlabError(f"{source}: each row must be a JSON object with {', '.join(columns.required)}.")
    # Writers often leave out a null, so a column need only appear in some row.
    headers = {keys: columns.rename(keys) for keys in {tuple(value) for value in values}}
    if values:
        _checked_header(sorted({name for names in headers.values() for name in names}), columns, source)
    for number, value in enumerate(values, start=1):
        if value:
            yield Row(dict(zip(headers[tuple(value)], value.values(), strict=True)), f"{source}, row {number}")


def _json_values(text: str, source: str) -> Iterator[Any]:
    decoder, start, at = json.JSONDecoder(), re.compile(r"\S"), 0
    while found := start.search(text, at):
        try:
            value, at = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise HarmlabError(f"{source} is not valid JSON ({error}). Mend that place.") from None
        yield value


def _delimited_rows(text: str, columns: Columns, source: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _find_header(lines, columns)
    names = _checked_header(header, columns, source)
    body = lines[start + 1 :]
    padded = separator + " " in lines[start]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=padded, strict=not padded)
    while True:
        where = f"{source}, line {start + reader.line_num + 2}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise HarmlabError(f"{where}: {error}. Look for a quotation mark that is not doubled.") from None
        if any(cell.strip() for cell in cells[len(names) :]):
            raise HarmlabError(f"{where} has more cells than the header. Quote text that holds {separator!r}.")
        if any(cell.strip() for cell in cells) and cells != header:
            yield Row({name: cell for name, cell in zip(names, cells, strict=False) if name}, where)


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The first line, and the separator, that name the most required columns."""
    candidates = [
        (number, separator, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate(lines[: MAX_TITLE_ROWS + 1] or [""])
        for separator in ",\t;|"
    ]
    return min(candidates, key=lambda candidate: len(columns.missing(candidate[2])))
