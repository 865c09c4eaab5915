"""Grading a batch. No submission stops the rest, and each ends with a mark or a stated reason."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from importlib.util import find_spec
from pathlib import Path

import nbformat
from tqdm.auto import tqdm

from harmlab.course.build import COURSE_FORMAT
from harmlab.course.grading.entry import Entry
from harmlab.course.grading.intake import Student, Upload, read_uploads, safe_id
from harmlab.course.grading.marks import Attention, Mark, write_marks
from harmlab.course.grading.mend import Mended, mend
from harmlab.course.grading.nbgrader_api import gradebook, limits_of
from harmlab.course.grading.workers import run_notebook, workers
from harmlab.data.files import check_format, read_text
from harmlab.data.tables import Columns, read_table
from harmlab.errors import HarmlabError

Work = dict[tuple[str, str], tuple[Upload, Mended]]
ROSTER = Columns(["id|identifier|student_id|student"], ["name|full name"])


def grade_course(
    course: Path,
    submissions: Path,
    out: Path,
    *,
    roster: Path | None = None,
    time_limit: float | None = None,
    jobs: int = 1,
    cluster: str | None = None,
) -> tuple[list[Mark], list[Attention]]:
    """A submission that has not changed since it was last graded is not run again."""
    if not (course / "course.json").is_file():
        raise HarmlabError(f"{course} is not a course: it has no course.json. Make one with `harmlab course build`.")
    about = json.loads(read_text(course / "course.json"))
    check_format(about["format"], COURSE_FORMAT, course)
    releases = {lab: nbformat.read(course / "release" / lab / f"{lab}.ipynb", 4) for lab in about["labs"]}
    enrolled = _read_roster(roster) if roster else []
    attention: list[Attention] = []

    def note(kind: str, student: Student, lab: str, detail: str) -> None:
        attention.append(Attention(kind, student.id, student.name, lab, detail))

    work: Work = {}
    unreadable: dict[str, Upload] = {}
    for upload in read_uploads(submissions):
        try:
            if upload.data is None:
                raise HarmlabError(f"it is {upload.problem}")
            mended = mend(upload.data, releases)
        except HarmlabError as error:
            note("needs a person", upload.student, "", f"{upload.path} was not graded: {error}")
            unreadable[upload.student.id] = upload
            continue
        key = upload.student.id, mended.lab
        if key in work:
            upload, mended = max([(upload, mended), work[key]], key=lambda pair: bool(pair[1].answers))
            note("needs a person", upload.student, mended.lab, f"there are several notebooks; {upload.path} was graded")
        work[key] = upload, mended

    if not cluster and not find_spec("torch") and any(lab == "lab7" for _, lab in work):
        raise HarmlabError("Lab 7 cannot be graded without torch. Run `pip install torch`, then the same command.")
    limits = limits_of(course, time_limit)
    sources = {lab: nbformat.read(course / "source" / lab / f"{lab}.ipynb", 4) for lab in releases}
    entries = [Entry(course, upload, mended, sources[mended.lab], limits) for upload, mended in work.values()]
    marks = []
    with workers(jobs, cluster) as pool:
        for mark, problems in tqdm(_grade(entries, pool), "Submissions", len(entries), delay=2):
            marks.append(mark)
            for problem in problems:
                note("needs a person", mark.upload.student, mark.lab, problem)
            if mark.unmarked:
                note("to mark", mark.upload.student, mark.lab, f"{mark.unmarked} written answers await a mark")
    marks += [Mark(upload, "") for id, upload in unreadable.items() if id not in {student for student, _ in work}]
    attention += [*_identical(work), *_missing(work, enrolled, list(unreadable))]
    with gradebook(course) as book:
        points = {lab: book.find_assignment(lab).max_score for lab in releases}
    write_marks(course, out, marks, points, attention)
    return marks, attention


def _grade(entries: Sequence[Entry], pool: Executor) -> Iterator[tuple[Mark, list[str]]]:
    """All go out at once, and each is recorded in its turn, so that the order of the marks is always the same."""
    running = [None if one.is_graded else pool.submit(run_notebook, one.runnable, one.limits) for one in entries]
    for entry, future in zip(entries, running, strict=True):
        try:
            if future:
                entry.record(future.result())
            yield entry.mark()
        except Exception as error:  # Whatever a worker or nbgrader raises is one submission's trouble.
            yield Mark(entry.upload, entry.mended.lab), [f"not graded: {str(error) or type(error).__name__}"]


def _identical(work: Work) -> Iterator[Attention]:
    groups: dict[tuple[str, str, str], list[Student]] = defaultdict(list)
    for upload, mended in work.values():
        for what, value in (("answers", mended.answers), ("STUDENT_ID", mended.typed_id)):
            if value:
                groups[mended.lab, what, value].append(upload.student)
    for (lab, what, _), students in groups.items():
        for student in students if len(students) > 1 else ():
            others = ", ".join(other.id for other in students if other != student)
            yield Attention("identical", student.id, student.name, lab, f"the same {what} as {others}")


def _missing(work: Work, enrolled: Sequence[Student], unreadable: Sequence[str]) -> Iterator[Attention]:
    """Everyone who lacks a lab that others in this batch handed in."""
    students: Mapping[str, Student] = {
        one.id: one for one in (*enrolled, *(upload.student for upload, _ in work.values()))
    }
    for lab in sorted({lab for _, lab in work}):
        for id, student in students.items():
            if (id, lab) not in work and id not in unreadable:
                yield Attention("missing", id, student.name, lab, "nothing was handed in")


def _read_roster(path: Path) -> list[Student]:
    """A plain list, Canvas's gradebook export or Moodle's grading worksheet."""
    rows = [row for row in read_table(path, ROSTER) if row.text("id").strip()]
    names = [row.text("name") or row.text("Student") for row in rows]
    return [
        Student(safe_id(row.name("id").removeprefix("Participant ")), " ".join(name.split()))
        for row, name in zip(rows, names, strict=True)
    ]
