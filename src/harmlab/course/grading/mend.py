"""A student's answers, moved into a clean copy of the release.

So a copied, deleted or retagged cell cannot upset nbgrader, and no saved output reaches the gradebook.
"""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode, v4
from nbgrader.utils import is_solution

from harmlab.course.grading.assignment import Assignment
from harmlab.course.grading.borrow import borrowed
from harmlab.course.grading.cells import (
    ADDED,
    BORROWED,
    inert,
    is_added,
    is_answer,
    is_marked_by_hand,
    is_run,
    plain_text,
    typed_id,
    words,
)
from harmlab.course.grading.handmarks import own_cells_for
from harmlab.course.grading.recognise import Cell, recognise
from harmlab.course.saved import for_marker
from harmlab.data.files import checksum

ELSEWHERE = "**This cell was left as it was. The answer may be in the student's other cells.**"
BORROWED_NOTE = "# The student's code needs this from their version of the cell above."


@dataclass(frozen=True)
class Mended:
    """`answers` is a checksum of all that the student did but their settings, or empty if they did nothing.

    `answered` counts the pieces of it.
    """

    lab: str
    notebook: NotebookNode
    notes: list[str]
    answers: str
    answered: int
    typed_id: str


def mend(data: bytes, labs: Mapping[str, Assignment]) -> Mended:
    handed_in = recognise(data, labs)
    lab = labs[handed_in.lab]
    versions: dict[str, list[Cell]] = defaultdict(list)
    added: dict[str, list[Cell]] = defaultdict(list)
    previous = "top"
    for cell, id in zip(handed_in.cells, handed_in.ids, strict=True):
        (added[previous] if id is None else versions[id]).append(cell)
        previous = id or previous

    notebook, notes = deepcopy(lab.release), list(handed_in.saved.get("problems", ()))
    solutions = {cell.id: cell.source for cell in lab.source.cells}
    given, notebook.cells = notebook.cells, _own_cells(added["top"], "top")
    work, given_code = [], {}
    for cell in given:
        texts = list(dict.fromkeys(version.source for version in versions[cell.id]))
        changed = [text for text in texts if words(text) != words(cell.source)]
        if not is_solution(cell) and cell.cell_type == "code":
            given_code[cell.id] = "\n".join(texts)
            if changed and is_run(cell):
                notes.append(f"the given cell {cell.id} was edited, and the original was used")
        elif not is_solution(cell):  # An answer may be typed into the question's own cell.
            added[cell.id][:0] = [Cell("markdown", _new_lines(text, cell.source)) for text in changed]
        elif not texts:
            notes.append(f"the answer cell {cell.id} is missing")
            # A stub would overwrite an answer given in a cell of the student's own.
            if cell.cell_type == "code" and cell.source != solutions.get(cell.id):
                cell.source = "# This answer cell was missing."
        elif changed:
            if len(changed) > 1:
                notes.append(f"the answer cell {cell.id} is there {len(changed)} times; all were kept, in order")
            text = "\n\n".join(changed)
            cell.source = text if cell.cell_type == "code" else inert(text)
            if is_answer(cell):
                work.append(text)
        notebook.cells += [cell, *_own_cells(added[cell.id], cell.id)]

    _add_borrowed(notebook, given_code)
    _complete_written_answers(notebook, handed_in.saved)
    work += [plain_text(cell) for cell in notebook.cells if is_added(cell)]
    if handed_in.saved:
        notebook.metadata.setdefault("harmlab", {})["saved"] = handed_in.saved
        work.append(repr(handed_in.saved))
    answers = checksum(" ".join(map(words, work))) if work else ""
    return Mended(lab.name, notebook, notes, answers, len(work), typed_id(notebook))


def _new_lines(edited: str, original: str) -> str:
    before = words(original)
    return "\n".join(line for line in edited.splitlines() if words(line) not in before)


def _own_cells(cells: list[Cell], after: str) -> list[NotebookNode]:
    written = [cell for cell in cells if cell.source.strip()]
    return [
        v4.new_code_cell(cell.source, id=f"{ADDED}{number}-after-{after}"[:64])
        if cell.kind == "code"
        else v4.new_markdown_cell(inert(cell.source), id=f"{ADDED}{number}-after-{after}"[:64])
        for number, cell in enumerate(written, start=1)
    ]


def _add_borrowed(notebook: NotebookNode, given_code: dict[str, str]) -> None:
    for id, code in borrowed(notebook.cells, given_code).items():
        at = [cell.id for cell in notebook.cells].index(id)
        notebook.cells.insert(at + 1, v4.new_code_cell(f"{BORROWED_NOTE}\n{code}", id=f"{BORROWED}{id}"[:64]))


def _complete_written_answers(notebook: NotebookNode, saved: dict[str, Any]) -> None:
    """nbgrader gives 0 to an answer cell that is as it was released, so work done elsewhere must show in it."""
    for cell in notebook.cells:
        if not is_marked_by_hand(cell) or cell.cell_type == "code":
            continue
        if in_widgets := for_marker(saved, cell):
            typed = cell.source if plain_text(cell) else ""
            cell.source = f"{typed}\n\n**Saved from the lab's forms:**\n\n{inert(in_widgets)}".strip()
        elif not plain_text(cell) and own_cells_for(notebook, cell):
            cell.source = ELSEWHERE
