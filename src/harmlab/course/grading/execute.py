"""Running one submission's cells. This is all that a worker does, so it needs no course folder.

One bad cell costs only what depends on it, and what may be the grader's own trouble costs nothing.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbformat import NotebookNode, from_dict

from harmlab.course.grading.cells import is_answer, is_challenge, is_check, is_run, is_students
from harmlab.course.grading.checking import run_check
from harmlab.course.grading.kernel import START_SECONDS, Kernel, KernelLost, error_output, errors_in
from harmlab.course.grading.library import Library
from harmlab.course.grading.preamble import HELPER
from harmlab.course.grading.sandbox import Sandbox
from harmlab.course.grading.scoring import Entered
from harmlab.course.saved import SAVED_FILE, saved_answers
from harmlab.data.files import write_json
from harmlab.errors import HarmlabError

OUT_OF_REACH = {
    "FileNotFoundError": "asked for a file that it cannot reach",
    "PermissionError": "asked for a file that it cannot reach",
    "OSError": "asked for a file or a connection that it cannot have",
    "MemoryError": "asked for more memory than it may have",
}


class GraderFailed(HarmlabError):
    """The kernel or the lab's set-up failed, which says nothing about the student's answers."""


@dataclass(frozen=True)
class Limits:
    """Seconds for a submission and for a cell, and megabytes for a kernel with all that it starts."""

    submission: float
    cell: float
    memory: int
    sandbox: Sandbox


@dataclass
class Outcome:
    """Each cell's outputs by its id, what a person should look at, why there was no sandbox, and what was scored."""

    outputs: dict[str, list[NotebookNode]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    unconfined: str = ""
    answers: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> "Outcome":
        return cls(**from_dict(json.loads(text)))


@dataclass(frozen=True)
class _Loss:
    cell: NotebookNode
    why: str


def execute(notebook: NotebookNode, library: Library, limits: Limits, secret: str = "") -> Outcome:
    """Under `harmlab`, the notebook's metadata has what was `saved` from widgets, and whose task it is: `student`."""
    try:
        return _Execution(notebook, library, limits, secret).run()
    except GraderFailed:
        return _Execution(notebook, library, limits, secret).run()


class _Execution:
    def __init__(self, notebook: NotebookNode, library: Library, limits: Limits, secret: str) -> None:
        self.cells = [cell for cell in notebook.cells if is_run(cell)]
        self.checks = [cell for cell in self.cells if is_check(cell)]
        first = next((cell for cell in self.cells if is_answer(cell) or not is_students(cell)), None)
        self.setup = first if first and not is_answer(first) and not is_check(first) else None
        about = notebook.metadata.get("harmlab", {})
        self.saved = about.get("saved")
        self.challenges = {
            cell.id: Entered.of(cell, library, secret, about.get("student", ""), saved_answers(self.saved or {}))
            for cell in self.checks
            if is_challenge(cell)
        }
        self.library, self.limits, self.seconds_left = library, limits, limits.submission
        self.sandbox = replace(limits.sandbox, readable=(*limits.sandbox.readable, *library.folders))
        self.missing_modules = ""
        not_run = [error_output("NotRun", "This check did not run, so it earns nothing.")]
        self.outcome = Outcome({cell.id: not_run for cell in self.checks}, unconfined=limits.sandbox.shortfall)

    def run(self) -> Outcome:
        cells, tried = self.cells, set()
        while self.seconds_left > 0:
            before, started = self.seconds_left, time.monotonic()
            loss = self._run_in_a_new_kernel(cells)
            if loss is None:
                break
            at = [cell.id for cell in cells].index(loss.cell.id)
            if loss.cell.id in tried:
                stopped = error_output("Stopped", f"This cell {loss.why}. The rest ran again without it.")
                self.outcome.outputs[loss.cell.id] = [stopped]
                self.outcome.problems.append(f"cell {loss.cell.id} {loss.why}")
                self.seconds_left, rest = before - (time.monotonic() - started), cells[at + 1 :]
            else:  # The machine may have stalled, so the first loss is on the grader's time.
                tried.add(loss.cell.id)
                self.seconds_left, rest = before, cells[at:]
            # A check that has run changes nothing that later cells need, so it need not run again.
            cells = [cell for cell in cells[:at] if not is_check(cell) or self._awaits_calls(cell)] + rest
        else:
            limit = self.limits.submission
            self.outcome.problems.append(f"the limit of {limit:.0f} s ran out, and later checks earned nothing")
        self._mark_plain_answers()
        self.outcome.problems += dict.fromkeys(self._doubts())
        return self.outcome

    def _run_in_a_new_kernel(self, cells: list[NotebookNode]) -> _Loss | None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch)
            if self.saved:
                write_json(folder / SAVED_FILE, self.saved)
            try:
                kernel = Kernel(folder, self.sandbox.command(folder), self.limits.memory, self.library.folders)
            except (KernelLost, OSError, RuntimeError) as error:
                raise GraderFailed(f"the kernel did not start ({error})") from None
            with closing(kernel):
                for cell in cells:
                    try:
                        run = self._set_up if cell is self.setup else self._run_cell
                        self.outcome.outputs[cell.id] = run(kernel, cell)
                    except KernelLost as error:
                        return _Loss(cell, str(error))
                # Held-out cases go in only now, when no cell is left that could print them.
                for cell in filter(self._awaits_calls, cells):
                    try:
                        self.outcome.outputs[cell.id] = self.challenges[cell.id].mark(kernel, self.limits.cell)
                    except KernelLost as error:
                        return _Loss(cell, str(error))
                with suppress(KernelLost):
                    said = kernel.run(f"print(*sorted({HELPER}.missing), sep=', ')", self.limits.cell)
                    self.missing_modules = "".join(output.get("text", "") for output in said).strip()
        return None

    def _mark_plain_answers(self) -> None:
        """These need no kernel, and the model's time is not the student's."""
        for id, entered in self.challenges.items():
            if entered.answer and not entered.challenge.has_functions:
                self.outcome.outputs[id] = outputs = entered.mark()
                if not (errors_in(outputs) or entered.challenge.saved_only):
                    self.outcome.answers[entered.name] = entered.answer

    def _awaits_calls(self, cell: NotebookNode) -> bool:
        """Whether it is a challenge that has still to be marked while its kernel lives."""
        entered = self.challenges.get(cell.id)
        return bool(entered and entered.answer and entered.challenge.has_functions and not entered.is_marked)

    def _set_up(self, kernel: Kernel, cell: NotebookNode) -> list[NotebookNode]:
        try:
            outputs = kernel.run(cell.source, max(self.limits.cell, START_SECONDS))
        except KernelLost as error:
            raise GraderFailed(f"the set-up cell {error}") from None
        if errors := errors_in(outputs):
            raise GraderFailed(f"the set-up cell failed ({errors[-1].ename}: {errors[-1].evalue[:200]})")
        return outputs

    def _run_cell(self, kernel: Kernel, cell: NotebookNode) -> list[NotebookNode]:
        started, seconds = time.monotonic(), min(self.limits.cell, self.seconds_left)
        try:
            kernel.run(f"{HELPER}.on = {is_students(cell)}", seconds)
            if cell.id in self.challenges:
                return self.challenges[cell.id].collect(kernel, cell.source, seconds)
            return run_check(kernel, cell.source, seconds) if is_check(cell) else kernel.run(cell.source, seconds)
        finally:
            self.seconds_left -= time.monotonic() - started

    def _doubts(self) -> Iterator[str]:
        """Signs that the notebook went differently here than where it was written."""
        for id, outputs in self.outcome.outputs.items():
            yield from (
                f"cell {id} {OUT_OF_REACH[one.ename]}" for one in errors_in(outputs) if one.ename in OUT_OF_REACH
            )
        for check in self.checks:
            for error in errors_in(self.outcome.outputs[check.id]):
                if self.missing_modules:
                    yield f"a check failed, and the grader lacks what the notebook imports: {self.missing_modules}"
                if error.ename == "NameError":
                    yield f"cell {check.id} failed on a name that no cell defined ({error.evalue[:100]})"
