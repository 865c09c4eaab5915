"""A student's answers, moved into a clean copy of the release.

So a copied, deleted or retagged cell cannot upset nbgrader, and no saved output reaches the gradebook.
"""

import html
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode, v4
from nbgrader.utils import is_solution

from harmlab.course.notebooks import MARKER, NOTEBOOK_FORMAT
from harmlab.data.files import check_format, checksum
from harmlab.errors import HarmlabError

MAX_CELLS = 1000
FEWEST_MATCHES = 3


@dataclass(frozen=True)
class Cell:
    kind: str
    source: str
    names: tuple[Any, ...]


@dataclass(frozen=True)
class Mended:
    """`answers` is a checksum of all that the student wrote but their id, or empty if they wrote nothing."""

    lab: str
    notebook: NotebookNode
    notes: list[str]
    answers: str
    typed_id: str


def mend(data: bytes, releases: Mapping[str, NotebookNode]) -> Mended:
    """The lab is told from the cells, so the file's name does not matter."""
    cells = _read_cells(data)
    matches = {lab: _match(cells, release) for lab, release in releases.items()}
    lab = max(matches, key=lambda lab: len(set(matches[lab])))
    if len(set(matches[lab]) - {None}) < max(FEWEST_MATCHES, len(releases[lab].cells) // 5):
        raise HarmlabError("it is not a lab of this course")
    versions: dict[str, list[Cell]] = defaultdict(list)
    added: dict[str | None, list[Cell]] = defaultdict(list)
    previous = None
    for cell, id in zip(cells, matches[lab], strict=True):
        (added[previous] if id is None else versions[id]).append(cell)
        previous = id or previous

    notebook, notes, written = deepcopy(releases[lab]), [], []
    given, notebook.cells = notebook.cells, _own_cells(added[None], "top")
    for cell in given:
        changed = [version for version in versions[cell.id] if _words(version.source) != _words(cell.source)]
        if is_solution(cell) and not versions[cell.id]:
            notes.append(f"the answer cell {cell.id} is missing")
            if cell.cell_type == "code":  # The stub would overwrite an answer given in a cell of the student's own.
                cell.source = "# This answer cell was missing."
        elif is_solution(cell) and changed:
            if len({version.source for version in changed}) > 1:
                notes.append(f"the answer cell {cell.id} is there {len(changed)} times; all were kept, in order")
            text = "\n\n".join(dict.fromkeys(version.source for version in changed))
            cell.source = text if cell.cell_type == "code" else _inert(text)
            written += [text] * (cell.id != "settings")
        elif changed and cell.cell_type == "code" and "demo" not in cell.metadata.get("tags", ()):
            notes.append(f"the given cell {cell.id} was edited, and the original was used")
        notebook.cells += [cell, *_own_cells(added[cell.id], cell.id)]
    written += [cell.source for cells in added.values() for cell in cells if cell.source.strip()]
    typed = re.findall(r"^STUDENT_ID *= *['\"](.*?)['\"]", "\n".join(cell.source for cell in notebook.cells), re.M)
    answers = checksum(" ".join(map(_words, written))) if written else ""
    return Mended(lab, notebook, notes, answers, typed[-1].strip().casefold() if typed else "")


def _read_cells(data: bytes) -> list[Cell]:
    try:
        notebook = json.loads(data)
        check_format(notebook.get("metadata", {}).get("harmlab", {}).get("format", 1), NOTEBOOK_FORMAT, "The notebook")
        cells = []
        for cell in notebook["cells"]:
            source, metadata = "".join(cell.get("source") or ""), cell.get("metadata") or {}
            source = source.encode("utf-8", "replace").decode("utf-8")
            # Colab moves a cell's id into its metadata.
            names = (
                *MARKER.findall(source)[:1],
                (metadata.get("nbgrader") or {}).get("grade_id"),
                cell.get("id"),
                metadata.get("id"),
            )
            cells.append(Cell(cell["cell_type"], source, tuple(map(str, names))))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise HarmlabError("it is not a notebook, or it is damaged") from None
    if len(cells) > MAX_CELLS:
        raise HarmlabError(f"it is over the limit of {MAX_CELLS} cells")
    return cells


def _match(cells: list[Cell], release: NotebookNode) -> list[str | None]:
    """For each of the student's cells, the id of the release's cell that it is, or None for their own."""
    ids, by_text = {cell.id for cell in release.cells}, {_words(cell.source): cell.id for cell in release.cells}
    return [
        next((name for name in cell.names if name in ids), None) or by_text.get(_words(cell.source)) for cell in cells
    ]


def _own_cells(cells: list[Cell], after: str) -> list[NotebookNode]:
    return [
        v4.new_code_cell(cell.source, id=f"added-{number}-after-{after}")
        if cell.kind == "code"
        else v4.new_markdown_cell(_inert(cell.source), id=f"added-{number}-after-{after}")
        for number, cell in enumerate(cells, start=1)
        if cell.source.strip()
    ]


def _inert(text: str) -> str:
    """A student's Markdown as a block of plain text, in which no tag or link can act on a marker's browser."""
    lines = [line for line in text.splitlines() if not MARKER.match(line) and not line.startswith("````")]
    escaped = "&#10;".join(map(html.escape, lines)).replace("$", "&#36;")
    return f'<pre style="white-space: pre-wrap">{escaped}</pre>'


def _words(text: str) -> str:
    return " ".join(text.split())
