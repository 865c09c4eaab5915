"""One lab of a course, as the instructor has it and as students get it."""

import re
import zipfile
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_locked

from harmlab.course.grading.cells import challenge_in, grade_id, is_challenge, is_check
from harmlab.course.grading.library import Library, Terms, unpack
from harmlab.course.grading.wheels import find_wheel
from harmlab.data.files import checksum
from harmlab.errors import HarmlabError

HEADING = re.compile(r"^#+ +(.+?)(?: +\(.*\))? *$", re.MULTILINE)


@dataclass(frozen=True)
class Assignment:
    """`source` has the solutions and the hidden tests, and `release` has neither.

    `course` is the folder that keeps its wheel. With none, the lab is marked on the harmlab that is installed.
    """

    name: str
    source: NotebookNode
    release: NotebookNode
    course: Path | None = None

    @cached_property
    def wheel(self) -> Path | None:
        return find_wheel(self.course, self.name, self.source) if self.course else None

    @cached_property
    def library(self) -> Library:
        if not self.wheel:
            return Library()
        try:
            library = unpack(self.wheel.read_bytes())
        except zipfile.BadZipFile:
            raise HarmlabError(f"{self.wheel} is damaged. Replace it with the one that was handed out.") from None
        self._refuse_without(library.lacking())
        return library

    @cached_property
    def points(self) -> dict[str, float]:
        """Each graded cell's points, in the notebook's order."""
        return {grade_id(cell): float(cell.metadata.nbgrader.points) for cell in self.release.cells if is_grade(cell)}

    @cached_property
    def checks(self) -> set[str]:
        return {grade_id(cell) for cell in self.release.cells if is_check(cell)}

    @cached_property
    def challenges(self) -> dict[str, Terms]:
        return challenges_of(self.source, self.library) if any(map(is_challenge, self.source.cells)) else {}

    @property
    def needs_model(self) -> bool:
        return any(challenge.needs_model for challenge in self.challenges.values())

    @cached_property
    def titles(self) -> dict[str, str]:
        """The exercise that each answer and check belongs to: the one that it declares, or the heading above it."""
        titles, heading = {}, self.name
        for cell in self.release.cells:
            if "nbgrader" in cell.metadata:
                titles[grade_id(cell)] = cell.metadata.get("harmlab", {}).get("title") or heading
            elif cell.cell_type == "markdown":
                heading = [heading, *HEADING.findall(cell.source)][-1]
        return titles

    @cached_property
    def version(self) -> str:
        """Changes when the checks, their points or a challenge's scorer do."""
        scorers = " ".join(str(challenge.version) for challenge in self.challenges.values())
        return checksum(f"{self._locked} {self.points} {scorers}")

    @cached_property
    def _locked(self) -> dict[str, str]:
        return {cell.id: cell.source for cell in self.source.cells if is_locked(cell)}

    def with_hidden_tests(self, mended: NotebookNode) -> NotebookNode:
        """A student's answers with the whole checks, and none of the solutions."""
        notebook = deepcopy(mended)
        for cell in notebook.cells:
            cell.source = self._locked.get(cell.id, cell.source)
        return notebook

    def check_needs(self) -> None:
        needs = self.source.metadata.get("harmlab", {}).get("needs")
        if needs is None:  # A lab from a course of format 1 says what it needs in its set-up cell.
            needs = [need for cell in self.source.cells for need in re.findall(r"= Lab\(.*, (torch)=True", cell.source)]
        self._refuse_without([need for need in needs if not find_spec(need)])

    def _refuse_without(self, packages: list[str]) -> None:
        if lacking := " ".join(packages):
            raise HarmlabError(
                f"{self.name} cannot be graded without {lacking}. Run `pip install {lacking}`, then the same command."
            )


def challenges_of(notebook: NotebookNode, library: Library) -> dict[str, Terms]:
    """By the id of the check that each is."""
    return {grade_id(cell): library.terms(challenge_in(cell)[0]) for cell in notebook.cells if is_challenge(cell)}
