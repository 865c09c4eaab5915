"""Running one submission's cells. This is all that a worker does, so it needs no course folder.

A check earns its marks only by running to its last line, and one bad cell costs only what depends on it.
"""

import secrets
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import is_grade

from harmlab.course.grading.kernel import Kernel, KernelLost, error_output, without_network
from harmlab.course.notebooks import HIDDEN

HIDDEN_FAILED = "Your answer passes the checks that you can see, and fails on a further case. Read the task again."


@dataclass(frozen=True)
class Limits:
    """Seconds for a submission and for a cell, and a command to start each kernel under."""

    submission: float
    cell: float
    wrapper: Sequence[str]


def execute(notebook: NotebookNode, limits: Limits) -> NotebookNode:
    """The notebook with its outputs, and with what went wrong under `harmlab.problems` in its metadata."""
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells = [cell for cell in code if is_grade(cell) or "demo" not in cell.metadata.get("tags", ())]
    for cell in code:
        cell.outputs = [error_output("NotRun", "This check did not run, so it earns nothing.")] * is_grade(cell)
    deadline, problems = time.time() + limits.submission, []
    while cells and time.time() < deadline:
        lost = _run_all(cells, limits, deadline)
        if lost is None:
            break
        culprit, why = lost
        culprit.outputs = [error_output("Stopped", f"This cell {why}. The rest ran again without it.")]
        problems.append(f"cell {culprit.get('id')} {why}")
        # A check that has run changes nothing that later cells need, so it need not run again.
        at = next(at for at, cell in enumerate(cells) if cell is culprit)
        cells = [cell for cell in cells[:at] if not is_grade(cell)] + cells[at + 1 :]
    else:
        problems.append(f"the limit of {limits.submission:.0f} s ran out, and later checks earned nothing")
    notebook.metadata.setdefault("harmlab", {})["problems"] = problems
    return notebook


def _run_all(cells: list[NotebookNode], limits: Limits, deadline: float) -> tuple[NotebookNode, str] | None:
    """The cell that took the kernel down, and how, if one did."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        kernel = Kernel(Path(folder), limits.wrapper or without_network())
        try:
            for cell in cells:
                run = _check if is_grade(cell) else Kernel.run
                try:
                    cell.outputs = run(kernel, cell.source, min(limits.cell, deadline - time.time()))
                except KernelLost as error:
                    return cell, str(error)
        finally:
            kernel.close()
    return None


def _check(kernel: Kernel, code: str, seconds: float) -> list[NotebookNode]:
    """The hidden part runs on its own, and nothing that it prints or raises is kept."""
    passed, outputs = _to_the_end(kernel, HIDDEN.sub("", code), seconds)
    if not passed:
        raised = any(output.output_type == "error" for output in outputs)
        return outputs if raised else [*outputs, error_output("NotRun", "This check did not reach its end.")]
    hidden = "\n".join(HIDDEN.findall(code))
    if hidden and not _to_the_end(kernel, hidden, seconds)[0]:
        return [error_output("HiddenCheck", HIDDEN_FAILED)]
    return outputs


def _to_the_end(kernel: Kernel, code: str, seconds: float) -> tuple[bool, list[NotebookNode]]:
    """Student code can swallow errors, so the proof of a pass is a token that the last line gives."""
    token = secrets.token_hex(8)
    outputs = kernel.run(f"{code}\n{token!r}", seconds)
    kept = [output for output in outputs if output.get("data", {}).get("text/plain") != repr(token)]
    return len(kept) < len(outputs), kept
