"""A course's folder: nbgrader's layout, and beside it harmlab's own files."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import filelock
import nbformat
import pydantic
from nbformat import NotebookNode
from traitlets import TraitError
from traitlets.config import Config

from harmlab.course.grading.assignment import Assignment
from harmlab.course.grading.nbgrader_api import CONFIG, read_config
from harmlab.course.grading.stored import Stored
from harmlab.course.grading.wheels import keep_released_wheels
from harmlab.data.files import read_text, write_text
from harmlab.errors import HarmlabError

HISTORY = "history"
CONFIG_SINCE_FORMAT_2 = """
c.GenerateAssignment.post_convert_hook = "harmlab.course.grading.preprocessor.restore_wheel"
c.GenerateFeedback.exporter_class = "harmlab.course.grading.feedback.FeedbackExporter"
"""


class Built(pydantic.BaseModel):
    """How a lab was built. `markdown` is an instructor's own lab's file, and `checksum` is of the notebook as built.

    `harmlab` is the fingerprint of the checkout that built it. It has a `wheel` unless it is only to be tried out.
    """

    weight: float = 1
    markdown: str = ""
    checksum: str = ""
    challenges: bool = False
    harmlab: str = ""
    wheel: bool = True


class About(Stored):
    """`challenges` is whether a lab that is added gets its challenges."""

    NEWEST: ClassVar[int] = 4

    format: int = 4
    labs: list[str] = []
    install: str = ""
    seed: int = 0
    exclude: list[str] = []
    challenges: bool = False
    built: dict[str, Built] = {}


@dataclass
class Course:
    root: Path
    about: About

    @classmethod
    def open(cls, root: Path) -> "Course":
        if not (root / "course.json").is_file():
            raise HarmlabError(f"{root} is not a course: it has no course.json. Make one with `harmlab course build`.")
        return cls(root, About.read(root / "course.json"))

    @classmethod
    @contextmanager
    def changing(cls, root: Path) -> Iterator["Course"]:
        """The course in today's format, for one command at a time."""
        cls.open(root)
        try:
            held = filelock.FileLock(root / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise HarmlabError(f"Another harmlab command is at work in {root}. Wait for it to end.") from None
        with held:
            course = cls.open(root)
            keep_released_wheels(root)
            if course.about.format < About.NEWEST:
                course._upgrade()
            try:
                yield course
            except TraitError as error:
                raise HarmlabError(f"{root / CONFIG} has a wrong setting. {error}") from None

    def _upgrade(self) -> None:
        if self.about.format == 1:
            config = read_text(self.root / CONFIG).removesuffix(CONFIG_SINCE_FORMAT_2)
            write_text(self.root / CONFIG, config + CONFIG_SINCE_FORMAT_2)
        self.about.format = About.NEWEST
        self.save()

    def save(self) -> None:
        self.about.write(self.root / "course.json")

    @cached_property
    def config(self) -> Config:
        return read_config(self.root)

    @cached_property
    def labs(self) -> dict[str, Assignment]:
        return {lab: self.assignment(lab) for lab in self.about.labs}

    def assignment(self, lab: str) -> Assignment:
        source, release = read_notebook(self.path("source", lab)), read_notebook(self.path("release", lab))
        has_wheel = self.about.built.get(lab, Built()).wheel
        return Assignment(lab, source, release, self.root if has_wheel else None)

    def path(self, step: str, lab: str, account: str = "", suffix: str = ".ipynb") -> Path:
        """A lab's file under `source`, `release`, or with a student's id in the gradebook, `submitted` and the like."""
        return self.root / step / account / lab / f"{lab}{suffix}"

    def keep_in_history(self, file: Path) -> None:
        """Copy a file that is about to be replaced."""
        place = self.root / HISTORY / file.parent.relative_to(self.root)
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, place / f"{file.stem}-{len(list(place.iterdir())) + 1}{file.suffix}")


def lab_name(given: str, known: Collection[str]) -> str:
    """
    >>> lab_name("Lab 02", ["lab1", "lab2"]), lab_name("1", ["lab1", "lab2"])
    ('lab2', 'lab1')
    """
    for name in (given.strip(), given.strip().lower(), "lab" + given.strip().lower().removeprefix("lab").lstrip(" 0")):
        if name in known:
            return name
    raise HarmlabError(f"There is no lab {given!r}. Choose from: {', '.join(known)}.")


def read_notebook(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(read_text(path), 4)
    except (ValueError, nbformat.ValidationError):
        raise HarmlabError(f"{path} is damaged. Restore it from a backup.") from None
