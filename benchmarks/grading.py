"""Grading a class's varied Lab 8 submissions, a tenth of them broken, with feedback.

Usage: python -m benchmarks.grading [SUBMISSIONS] [JOBS]   (for one core, put `taskset -c 0` before it)
"""

import random
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

from harmlab.course.build import build_course
from harmlab.course.grading.grade import grade_course
from harmlab.data.files import read_text

SLIPS = {
    'harmful + found.count(\\"benign\\")': "len(found)",
    "z**2 / (2 * n)": "z / (2 * n)",
    "(1 - specificity)": "specificity",
    "if any(hits)": "if hits",
    "output[:60]": "output",
}
"""Typical mistakes, as edits to the worked solution's JSON."""
BREAKS = (
    ("    p, n =", "    import os; os._exit(1); p, n ="),
    ('"cells"', '"cel'),
    ("    caught =", "    while True: pass\\n    caught ="),
)
"""A dead kernel, a corrupt file and an endless loop."""


def submission(solution: str, number: int) -> str:
    draw = random.Random(number)
    edits = [('\\"solution\\"', f'\\"s{number}\\"'), *draw.sample(sorted(SLIPS.items()), draw.randrange(3))]
    if number % 10 == 9:
        edits.append(BREAKS[number // 10 % len(BREAKS)])
    for old, new in edits:
        assert old in solution, f"Lab 8's solution no longer holds {old}"
        solution = solution.replace(old, new)
    return solution


def main(submissions: str = "30", jobs: str = "1") -> None:
    count = int(submissions)
    with tempfile.TemporaryDirectory() as folder:
        course, upload = Path(folder, "course"), Path(folder, "upload.zip")
        build_course(course, labs=["8"], wheel=False)
        solution = read_text(course / "solutions" / "lab8.ipynb")
        with zipfile.ZipFile(upload, "w") as archive:
            for number in range(count):
                archive.writestr(f"s{number}.ipynb", submission(solution, number))
        start = time.perf_counter()
        marks, attention = grade_course(course, upload, Path(folder, "marks"), jobs=int(jobs))
        seconds = time.perf_counter() - start
    print(f"{len(marks)} of {count} accounted for in {seconds:.0f} s: {seconds / count:.1f} s a submission")
    print("Scores:", dict(Counter(mark.score for mark in marks)))
    print("For a person:", dict(Counter(note.detail[-40:] for note in attention if note.kind == "needs a person")))


if __name__ == "__main__":
    main(*sys.argv[1:])
