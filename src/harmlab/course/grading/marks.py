"""Marks as the files that Canvas and Moodle import, feedback as a zip, and the list for a person."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from harmlab.course.grading.intake import Upload
from harmlab.data.files import write_csv


@dataclass(frozen=True)
class Mark:
    """`score` is None when the submission could not be graded: an empty cell, never a silent 0."""

    upload: Upload
    lab: str
    score: float | None = None
    unmarked: int = 0


@dataclass(frozen=True, order=True)
class Attention:
    kind: str
    student: str
    name: str
    lab: str
    detail: str


def write_marks(
    course: Path, out: Path, marks: Sequence[Mark], points: Mapping[str, float], attention: Sequence[Attention]
) -> None:
    write_csv(out / "attention.csv", ["kind", "student", "name", "lab", "detail"], map(astuple, sorted(attention)))
    write_csv(
        out / "marks.csv",
        ["student", "name", "lab", "score", "out_of", "answers_to_mark", "late", "file"],
        [
            [
                *astuple(mark.upload.student),
                mark.lab,
                mark.score,
                points.get(mark.lab),
                mark.unmarked,
                mark.upload.late,
                str(mark.upload.path),
            ]
            for mark in marks
        ],
    )
    graded = [mark for mark in marks if mark.score is not None]
    labs = sorted({mark.lab for mark in graded})
    students = {mark.upload.student.id: mark.upload.student for mark in marks}
    scores = {(mark.upload.student.id, mark.lab): mark.score for mark in graded}
    write_csv(
        out / "canvas.csv",
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *labs],
        [["Points Possible", "", "", "", "", *(points[lab] for lab in labs)]]
        + [
            [student.name, id, "", "", "", *(scores.get((id, lab)) for lab in labs)] for id, student in students.items()
        ],
    )
    for lab in labs:
        write_csv(
            out / f"moodle-{lab}.csv",
            ["Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)", "Feedback comments"],
            [
                [f"Participant {mark.upload.student.id}", mark.upload.student.name, mark.score, points[lab], "", ""]
                for mark in graded
                if mark.lab == lab
            ],
        )
    with zipfile.ZipFile(out / "feedback.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for mark in graded:  # Named after the upload, which is how both systems match a file to its student.
            page = course / "feedback" / mark.upload.student.id / mark.lab / f"{mark.lab}.html"
            archive.write(page, str(mark.upload.path.with_suffix(".html")))
