"""One submission's way through the course's folders and gradebook. Only one process ever does this."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.converters import Autograde, GenerateFeedback
from nbgrader.utils import is_locked

from harmlab.course.grading.execute import Limits
from harmlab.course.grading.intake import Upload
from harmlab.course.grading.marks import Mark
from harmlab.course.grading.mend import Mended
from harmlab.course.grading.nbgrader_api import convert, gradebook
from harmlab.data.files import checksum, read_text, write_text


@dataclass(frozen=True)
class Entry:
    """`source` is the lab with its hidden tests."""

    course: Path
    upload: Upload
    mended: Mended
    source: NotebookNode
    limits: Limits

    def _path(self, step: str, suffix: str = ".ipynb") -> Path:
        return self.course / step / self.upload.student.id / self.mended.lab / f"{self.mended.lab}{suffix}"

    @cached_property
    def runnable(self) -> str:
        """The student's answers with the whole checks, and none of the solutions."""
        notebook = deepcopy(self.mended.notebook)
        checks = {cell.id: cell.source for cell in self.source.cells if is_locked(cell)}
        for cell in notebook.cells:
            cell.source = checks.get(cell.id, cell.source)
        return nbformat.writes(notebook)

    @property
    def _stamp(self) -> str:
        return checksum(f"{self.runnable} {self.limits}")

    @property
    def is_graded(self) -> bool:
        """Whether these very answers have been through these very checks."""
        stamp = self._path("submitted", ".graded")
        return self._path("autograded").exists() and stamp.exists() and read_text(stamp) == self._stamp

    def record(self, executed: str) -> None:
        self._path("submitted", ".graded").unlink(missing_ok=True)
        write_text(self._path("submitted"), nbformat.writes(self.mended.notebook))
        convert(Autograde, self.course, self.mended.lab, self.upload.student.id, executed)
        write_text(self._path("submitted", ".graded"), self._stamp)

    def mark(self) -> tuple[Mark, list[str]]:
        """The mark as the gradebook has it now, with fresh feedback, and what a person should look at."""
        student, lab = self.upload.student.id, self.mended.lab
        convert(GenerateFeedback, self.course, lab, student)
        with gradebook(self.course) as book:
            grades = book.find_submission_notebook(lab, lab, student).grades
            score = sum(grade.score for grade in grades)
            unmarked = sum(grade.auto_score is None and grade.manual_score is None for grade in grades)
        ran = nbformat.read(self._path("autograded"), 4).metadata.get("harmlab", {})
        problems = self.mended.notes + ran.get("problems", [])
        if score == 0:
            problems.append("scored 0: " + ("no check passed" if self.mended.answers else "the notebook is untouched"))
        return Mark(self.upload, lab, score, unmarked), problems
