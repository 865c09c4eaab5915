"""Marking a challenge. The answer comes out of the student's kernel as text, and is scored outside it.

So nothing that the student's code reads, patches or prints in there can reach the secret or move the mark.
"""

from dataclasses import dataclass, field
from pathlib import Path

from nbformat import NotebookNode, v4

from harmlab.course.grading.assignment import Assignment
from harmlab.course.grading.cells import challenge_in
from harmlab.course.grading.kernel import Kernel, error_output, errors_in
from harmlab.course.grading.library import Library, Terms
from harmlab.course.grading.secret import require
from harmlab.errors import HarmlabError
from harmlab.reporting.terminal import printable
from harmlab.targets.practice import use_bundled

FROM_SAVED = "This is the mark of the answer that was saved when you last ran this cell.\n"
NOT_SAVED = "The notebook holds no answer. Run this cell, then save the notebook with its outputs."


@dataclass
class Entered:
    """One challenge of one submission. `answer` is JSON, or empty while there is none."""

    library: Library
    name: str
    challenge: Terms
    points: float
    seed: int
    student: str
    secret: str = field(repr=False)
    answer: str = ""
    is_from_saved: bool = True
    is_marked: bool = False

    @classmethod
    def of(cls, cell: NotebookNode, library: Library, secret: str, student: str, saved: dict[str, str]) -> "Entered":
        name, seed = challenge_in(cell)
        challenge, points = library.terms(name), float(cell.metadata.nbgrader.points)
        answer = "" if challenge.has_functions else saved.get(name, "")
        return cls(library, name, challenge, points, seed, student, require(secret), answer)

    def collect(self, kernel: Kernel, code: str, seconds: float) -> list[NotebookNode]:
        """Run the cell that hands the answer in. If it hands in nothing, the saved answer stands.

        The outputs are always an error, so that the cell earns nothing until it is marked.
        """
        if self.challenge.saved_only:
            return [error_output("NoAnswer", NOT_SAVED)]
        errors = errors_in(kernel.run(code, seconds))
        if kernel.sent:
            self.answer, self.is_from_saved = kernel.sent, False
        return errors[-1:] or [error_output("NotRun", "This challenge was not scored, so it earns nothing.")]

    def mark(self, kernel: Kernel | None = None, seconds: float = 0) -> list[NotebookNode]:
        """The cell's outputs: the feedback, and the number that nbgrader takes as a partial mark."""

        def run(code: str) -> str:
            if kernel is None:
                return ""
            kernel.run(code, seconds)
            return kernel.sent

        draw = {"secret": self.secret, "seed": self.seed, "student": self.student}
        score = self.library.ask("mark", run, name=self.name, answer=self.answer, points=self.points, **draw)
        self.is_marked = True
        if "bad_answer" in score:
            return [error_output("BadAnswer", printable(score["bad_answer"]))]
        text = score["feedback"]
        if self.is_from_saved and not self.challenge.saved_only:
            text = FROM_SAVED + text
        earned = {"text/plain": str(score["earned"])}
        return [v4.new_output("stream", name="stdout", text=text), v4.new_output("execute_result", data=earned)]


def check_model(lab: Assignment, course: Path) -> None:
    """Stop before the first submission, if none could be scored. What `--with-model` bundled serves the grader too."""
    if lab.needs_model:
        use_bundled(course / "release")
        try:
            lab.library.ask("load_model")
        except HarmlabError as error:
            raise HarmlabError(
                f"{lab.name} cannot be graded without the practice model, so no mark was changed. {error}"
            ) from None
