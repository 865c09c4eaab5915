"""Calling nbgrader's own converters on a course, with the course's own config."""

import logging
import os
import sysconfig
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbgrader.api import Gradebook
from nbgrader.converters import NbGraderException
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config, PyFileConfigLoader

from harmlab.course.grading.execute import Limits
from harmlab.course.grading.preprocessor import CarefulExecute
from harmlab.errors import HarmlabError

# nbgrader starts `alembic` by name, and PATH lacks it when harmlab runs from an environment that is not activated.
os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])


class _Errors(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage().strip().rpartition("\n")[2])


def _config(course: Path) -> Config:
    config = PyFileConfigLoader("nbgrader_config.py", str(course)).load_config()
    config.CourseDirectory.root = str(course.resolve())
    return config


def convert(converter: Any, course: Path, lab: str, student: str = "*", executed: str = "") -> None:
    """What `nbgrader generate_assignment`, `autograde` or `generate_feedback` does with `--force`."""
    config, errors, log = _config(course), _Errors(), logging.Logger("nbgrader")
    log.addHandler(errors)
    config.CarefulExecute.executed = executed
    directory = CourseDirectory(config=config, assignment_id=lab, student_id=student, log=log)
    try:
        with warnings.catch_warnings():  # SQLAlchemy warns about nbgrader's own code, which no user can mend.
            warnings.filterwarnings("ignore", module=r"nbgrader\.api")
            converter(coursedir=directory, config=config, force=True, log=log).start()
    except NbGraderException as error:
        raise HarmlabError(f"nbgrader failed on {lab}: {' '.join(errors.lines[:2]) or error}") from None


def limits_of(course: Path, time_limit: float | None) -> Limits:
    limits = CarefulExecute(config=_config(course)).limits
    return replace(limits, submission=time_limit or limits.submission)


def gradebook(course: Path) -> Gradebook:
    directory = CourseDirectory(config=_config(course))
    return Gradebook(directory.db_url, directory.course_id)
