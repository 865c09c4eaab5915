"""A course in mid-term, written into the working folder by the release that is on Python's path.

In `lab-1/`, s1 hands in the worked answers to Lab 1, and s2 those with a mistake. Both are graded, and one answer is
marked by hand. `all-labs/` has s1's answers to every lab, and `all-labs-marks.csv` what the release gave for them.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tools.released.scenes import command

OPTIONS = {
    "0.1.0": ["--install", "git+https://example.org/harmlab@v0.1.0"],
    "0.2.0": ["--lab", "1", "--lab", "2", "--lab", "3", "--lab", "8"],
}
OF_S1 = """cell_id IN (SELECT id FROM base_cell WHERE name = 'explain') AND notebook_id IN (
    SELECT notebook.id FROM submitted_notebook AS notebook
    JOIN submitted_assignment AS handed ON handed.id = notebook.assignment_id WHERE student_id = 's1')"""
HAND_MARK = f"UPDATE grade SET manual_score = 3, needs_manual_grade = 0 WHERE {OF_S1}"
HAND_COMMENT = f"UPDATE comment SET manual_comment = 'Name the interval too.' WHERE {OF_S1}"


def main(checkout: str) -> None:
    release = version("harmlab")
    command("course", "build", "--out", "course", "--seed", "7", "--checkout", checkout, *OPTIONS[release])
    shutil.copytree("course/solutions", "all-labs/s1")
    if release != "0.1.0":
        _save_work(Path("all-labs/s1/lab3.ipynb"))
    answers = Path("course/solutions/lab1.ipynb").read_text(encoding="utf-8")
    for student, text in {"s1": answers, "s2": answers.replace("range(n + 1)", "range(n)")}.items():
        Path("lab-1", student).mkdir(parents=True)
        Path("lab-1", student, "lab1.ipynb").write_text(text, encoding="utf-8")
    command("course", "grade", "course", "lab-1", "--out", "marks")
    with closing(sqlite3.connect("course/gradebook.db")) as book, book:
        book.execute(HAND_MARK)
        book.execute(HAND_COMMENT)
    command("course", "grade", "course", "lab-1", "--out", "marks")

    shutil.copytree("course", "scratch")
    for notebook in sorted(Path("all-labs/s1").iterdir()):
        command("course", "grade", "scratch", "all-labs", "--out", "scratch/marks", *_which(notebook, release))
    shutil.copy("scratch/marks/marks.csv", "all-labs-marks.csv")
    shutil.rmtree("scratch")


def _which(notebook: Path, release: str) -> list[str]:
    """The first release graded all labs at once."""
    return [] if release == "0.1.0" else ["--lab", notebook.stem]


def _save_work(path: Path) -> None:
    """Run the lab as a student does, and keep only the outputs that hold their work."""
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, store_widget_state=False).execute()
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if "harmlab saved work: " in str(output)]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    main(sys.argv[1])
