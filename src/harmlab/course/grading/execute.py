"""The step that a course's nbgrader_config.py puts in the place of nbgrader's `Execute`.

A check earns its marks only by running to its last line, and one bad cell costs only what depends on it.
"""

import secrets
import tempfile
import time
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import is_grade
from traitlets import Float, List, Unicode

from harmlab.course.grading.kernel import Kernel, KernelLost, error_output, without_network
from harmlab.course.notebooks import HIDDEN

HIDDEN_FAILED = "Your answer passes the checks that you can see, and fails on a further case. Read the task again."


class CarefulExecute(NbGraderPreprocessor):
    time_limit = Float(120, help="Seconds for a whole submission.").tag(config=True)
    cell_limit = Float(15, help="Seconds for one cell.").tag(config=True)
    wrapper = List(Unicode(), help="A command to start each kernel under, such as a sandbox.").tag(config=True)

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        code = [cell for cell in nb.cells if cell.cell_type == "code"]
        cells = [cell for cell in code if is_grade(cell) or "demo" not in cell.metadata.get("tags", ())]
        for cell in code:
            cell.outputs = [error_output("NotRun", "This check did not run, so it earns nothing.")] * is_grade(cell)
        deadline, problems = time.time() + self.time_limit, []
        while cells and time.time() < deadline:
            lost = self._run_all(cells, deadline)
            if lost is None:
                break
            culprit, why = lost
            culprit.outputs = [error_output("Stopped", f"This cell {why}. The rest ran again without it.")]
            problems.append(f"cell {culprit.get('id')} {why}")
            # A check that has run changes nothing that later cells need, so it need not run again.
            at = next(at for at, cell in enumerate(cells) if cell is culprit)
            cells = [cell for cell in cells[:at] if not is_grade(cell)] + cells[at + 1 :]
        else:
            problems.append(f"the limit of {self.time_limit:.0f} s ran out, and later checks earned nothing")
        nb.metadata.setdefault("harmlab", {})["problems"] = problems
        return nb, resources

    def _run_all(self, cells: list[NotebookNode], deadline: float) -> tuple[NotebookNode, str] | None:
        """The cell that took the kernel down, and how, if one did."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            kernel = Kernel(Path(folder), self.wrapper or without_network())
            try:
                for cell in cells:
                    seconds = min(self.cell_limit, deadline - time.time())
                    try:
                        cell.outputs = (
                            _check(kernel, cell.source, seconds) if is_grade(cell) else kernel.run(cell.source, seconds)
                        )
                    except KernelLost as error:
                        return cell, str(error)
            finally:
                kernel.close()
        return None


def _check(kernel: Kernel, source: str, seconds: float) -> list[NotebookNode]:
    """The hidden part runs on its own, and nothing that it prints or raises is kept."""
    passed, outputs = _to_the_end(kernel, HIDDEN.sub("", source), seconds)
    if not passed:
        raised = any(output.output_type == "error" for output in outputs)
        return outputs if raised else [*outputs, error_output("NotRun", "This check did not reach its end.")]
    hidden = "\n".join(HIDDEN.findall(source))
    if hidden and not _to_the_end(kernel, hidden, seconds)[0]:
        return [error_output("HiddenCheck", HIDDEN_FAILED)]
    return outputs


def _to_the_end(kernel: Kernel, code: str, seconds: float) -> tuple[bool, list[NotebookNode]]:
    """Student code can swallow errors, so the proof of a pass is a token that the last line gives."""
    token = secrets.token_hex(8)
    outputs = kernel.run(f"{code}\n{token!r}", seconds)
    kept = [output for output in outputs if output.get("data", {}).get("text/plain") != repr(token)]
    return len(kept) < len(outputs), kept
