"""From a lab's Markdown source to the notebook that nbgrader takes as its source.

A source marks its cells with `answer="id"`, `check="id" points=N`, `manual="id" points=N`, `demo=true`
for a cell that the grader skips, and `setup=true` for the place of the set-up cell, with `torch=true`
in a lab that needs it.
"""

import re
from copy import deepcopy
from pathlib import Path

import jupytext
from nbformat import NotebookNode, v4

from harmlab.data.files import read_text

NOTEBOOK_FORMAT = 1
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
HIDDEN = re.compile(r"^### BEGIN HIDDEN TESTS\n(.*?)^### END HIDDEN TESTS\n?", re.DOTALL | re.MULTILINE)
MARKER = re.compile(r"^(?:#|<!--) (?:answer|check): ([\w-]+)", re.MULTILINE)


def source_notebook(path: Path, setup: str, weight: float) -> NotebookNode:
    cells = jupytext.reads(read_text(path), "md").cells
    for number, cell in enumerate(cells):
        marks, cell.metadata = cell.metadata, {}
        name = marks.get("answer") or marks.get("check") or marks.get("manual")
        cell.id = name or f"{path.stem}-{number:02}"
        if marks.get("setup"):
            cell.source = setup.removesuffix(")") + ", torch=True)" if marks.get("torch") else setup
        if name:  # The marker finds the cell again when an editor has dropped its metadata.
            marker = f"{'check' if 'check' in marks else 'answer'}: {name}"
            cell.source = (f"# {marker}\n" if cell.cell_type == "code" else f"<!-- {marker} -->\n") + cell.source
            cell.metadata["nbgrader"] = {
                "schema_version": 3,
                "grade_id": cell.id,
                "grade": "points" in marks,
                "solution": "check" not in marks,
                "locked": "check" in marks,
                "task": False,
                **({"points": marks["points"] * weight} if "points" in marks else {}),
            }
        if marks.get("demo"):
            cell.metadata["tags"] = ["demo"]
    metadata = {"kernelspec": KERNEL, "harmlab": {"format": NOTEBOOK_FORMAT, "lab": path.stem}}
    return v4.new_notebook(cells=cells, metadata=metadata)


def worked_solution(source: NotebookNode) -> NotebookNode:
    """The notebook with its answers in, for people who learn alone."""
    notebook = deepcopy(source)
    for cell in notebook.cells:
        cell.source = re.sub(r"^ *### (?:BEGIN|END) SOLUTION\n?", "", HIDDEN.sub("", cell.source), flags=re.M).rstrip()
        cell.source = cell.source.replace('STUDENT_ID = ""', 'STUDENT_ID = "solution"')
    return notebook
