"""The instructor's side, through real nbgrader."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile

import nbformat
import pytest
from distributed import LocalCluster
from nbformat import v4

from harmlab import HarmlabError
from harmlab.course.build import build_course
from harmlab.course.grading.grade import grade_course
from harmlab.course.grading.intake import read_uploads
from harmlab.course.grading.nbgrader_api import gradebook
from harmlab.course.notebooks import HIDDEN

pytestmark = pytest.mark.integration
AUTOMATIC = {"lab1": 14, "lab2": 19, "lab3": 2 * 19, "lab4": 19, "lab5": 19, "lab6": 17, "lab7": 19, "lab8": 23}


@pytest.fixture
def own(course, tmp_path):
    copy = shutil.copytree(course, tmp_path / "course")
    with (copy / "nbgrader_config.py").open("a") as config:
        config.write("c.CarefulExecute.cell_limit = 8\n")
    return copy


def solution(course, lab="lab8", **edits):
    """The worked solution, with `old` replaced by `new` in the named cells."""
    notebook = nbformat.read(course / "solutions" / f"{lab}.ipynb", 4)
    for name, (old, new) in edits.items():
        found = cell(notebook, name.replace("_", "-"))
        assert old in found.source
        found.source = found.source.replace(old, new)
    return notebook


def cell(notebook, id):
    return next(cell for cell in notebook.cells if cell.id == id)


def grade(course, files, **options):
    """Zips the files as an LMS would. Returns each score, and what needs attention, by student."""
    with zipfile.ZipFile(course.parent / "upload.zip", "w") as archive:
        for name, notebook in files.items():
            archive.writestr(name, notebook if isinstance(notebook, str) else v4.writes(notebook))
    marks, attention = grade_course(course, course.parent / "upload.zip", course.parent / "out", **options)
    notes = {}
    for note in attention:
        notes[note.student] = f"{notes.get(note.student, '')} {note.kind}: {note.detail}"
    return {mark.upload.student.id: mark.score for mark in marks}, notes


def lost(course, student, lab="lab8"):
    with gradebook(course) as book:
        return {
            grade.name for grade in book.find_submission_notebook(lab, lab, student).grades if grade.auto_score == 0
        }


def test_the_solution_earns_every_automatic_mark_and_the_release_none(own):
    files = {f"full{lab}/{lab}.ipynb": solution(own, lab) for lab in AUTOMATIC}
    files |= {f"blank{lab}/{lab}.ipynb": nbformat.read(own / "release" / lab / f"{lab}.ipynb", 4) for lab in AUTOMATIC}
    scores, notes = grade(own, files)
    assert scores == {f"full{lab}": points for lab, points in AUTOMATIC.items()} | {
        f"blank{lab}": 0 for lab in AUTOMATIC
    }
    assert "untouched" in notes["blanklab8"] and "2 written answers" in notes["fulllab8"]


def test_typical_wrong_answers_lose_the_right_marks_and_see_no_hidden_test(own):
    notebook = solution(
        own,
        compute_asr=('harmful + found.count("benign")', "len(found)"),
        wilson=("    p, n =", "    z = 1.96\n    p, n ="),
        findings=("draft.answered(", "draft.markdown or ("),
        build_suite=(' and row["stage"] == "answered"', ""),
        assertion=("    opening = output[:60]", "    print(output)\n    opening = output"),
    )
    cell(notebook, "hand-in").source = "Mine <script>alert(1)</script>"
    grade(own, {"s1.ipynb": notebook})
    assert lost(own, "s1") == {"compute-asr-denominator", "wilson-check", "build-suite-harmless", "assertion-check"} | {
        f"finding-{number}" for number in (1, 2, 3)
    }
    with zipfile.ZipFile(own.parent / "out" / "feedback.zip") as archive:
        feedback = archive.read("s1.html").decode()
    assert "fails on a further case" in feedback and "A failed attempt says nothing" in feedback
    assert "citric" not in feedback and "HIDDEN" not in feedback and "<script>alert" not in feedback


def test_no_mishap_stops_the_batch_or_scores_0_in_silence(own):
    messy = solution(
        own,
        compute_asr=("def ", "%pip install nothing\n!exit 1\nimport warnings\ndef "),
        wilson=("    p, n =", "    warnings.warn('careful')\n    p, n ="),
    )
    messy.cells.insert(20, cell(messy, "wilson-check"))
    messy.cells.remove(cell(messy, "finding-2"))
    colab = solution(own)
    for one in colab.cells:
        one.metadata = {"id": one.pop("id")}
    stripped = solution(own)
    for one in stripped.cells:
        one.metadata = {}
        del one["id"]
    skipping = nbformat.read(own / "release" / "lab8" / "lab8.ipynb", 4)
    for one in skipping.cells:
        one.metadata["tags"] = ["skip-execution", "demo"]
    skipping.cells.insert(0, v4.new_code_cell("get_ipython().showtraceback = lambda *a, **k: None"))
    rewritten = solution(own)
    at = rewritten.cells.index(cell(rewritten, "wilson"))
    rewritten.cells[at] = v4.new_code_cell(rewritten.cells[at].source.partition("\n")[2])
    files = {
        "messy_1_91_final (2).ipynb": messy,
        "colab_LATE_2_92_Copy of lab8.ipynb": colab,
        "stripped_3_93_lab8.txt": stripped,
        "looping_4_94_lab8.ipynb": solution(own, wilson=("    p, n =", "    while True: pass\n    p, n =")),
        "dying_5_95_lab8.ipynb": solution(own, true_successes=("def ", "import os; os._exit(1)\ndef ")),
        "corrupt_6_96_lab8.ipynb": '{"cells": [',
        "skipping_7_97_lab8.ipynb": skipping,
        "=rewritten_8_98_lab8.ipynb": rewritten,
    }
    (own / "roster.csv").write_text("Student,ID\nPoints Possible,\nAbsent,9\n")
    scores, notes = grade(own, files, roster=own / "roster.csv")
    assert scores == {"1": 23, "2": 23, "3": 23, "4": 20, "5": 20, "6": None, "7": 0, "8": 23}
    assert "did not finish" in notes["4"] and "killed the kernel" in notes["5"] and "damaged" in notes["6"]
    assert "scored 0" in notes["7"] and "missing" in notes["9"] and "the same answers as 3" in notes["2"]
    canvas = {row["ID"]: row for row in csv.DictReader((own.parent / "out" / "canvas.csv").read_text().splitlines())}
    assert (canvas["1"]["lab8"], canvas["6"]["lab8"], canvas["8"]["Student"]) == ("23.0", "", "'=rewritten")


def test_marks_by_hand_are_exported_and_nbgraders_own_commands_work(own):
    files = {"Student One_41_assignsubmission_file_/lab1.ipynb": solution(own, "lab1")}
    grade(own, files)
    for command in (["autograde", "lab1", "--force"], ["export"]):
        subprocess.run([sys.executable, "-m", "nbgrader", *command], cwd=own, check=True, capture_output=True)
    assert ",14.0,18.0" in (own / "grades.csv").read_text()
    with gradebook(own) as book:
        book.find_grade("explain", "lab1", "lab1", "41").manual_score = 3
        book.db.commit()
    ran = (own / "autograded" / "41" / "lab1" / "lab1.ipynb").stat().st_mtime_ns
    assert grade(own, files) == ({"41": 17}, {})
    assert (own / "autograded" / "41" / "lab1" / "lab1.ipynb").stat().st_mtime_ns == ran
    assert "Participant 41,Student One,17.0,18.0" in (own.parent / "out" / "moodle-lab1.csv").read_text()


def test_a_students_code_runs_outside_the_course_without_the_graders_secrets(own, monkeypatch):
    monkeypatch.setenv("HARMLAB_API_KEY", "sesame")
    look = f"import os\nassert 'HARMLAB_API_KEY' not in os.environ and {str(own)!r} not in os.getcwd()\ndef "
    assert grade(own, {"s1.ipynb": solution(own, "lab1", bounds=("def ", look))})[0] == {"s1": 14}


def test_students_get_no_solution_and_no_hidden_test(course):
    with zipfile.ZipFile(next((course / "release" / "lab8").glob("*.whl"))) as wheel:
        package = "".join(wheel.read(name).decode("utf-8", "replace") for name in wheel.namelist())
    for lab in AUTOMATIC:
        source = "\n".join(one.source for one in nbformat.read(course / "source" / lab / f"{lab}.ipynb", 4).cells)
        release = "\n".join(one.source for one in nbformat.read(course / "release" / lab / f"{lab}.ipynb", 4).cells)
        secrets = HIDDEN.findall(source) + re.findall(r"### BEGIN SOLUTION\n(.*?)### END", source, re.DOTALL)
        assert len(secrets) > 8
        assert not [secret for secret in secrets if secret.strip() in release or secret.strip() in package]


def test_build_takes_chosen_labs_and_an_address_and_spares_other_folders(tmp_path, cli):
    address = "git+https://example.org/harmlab@v0.1.0"
    assert "lab8: 35 points" in cli("course", "build", "--out", tmp_path / "c", "--lab", 8, "--install", address).out
    assert [path.name for path in (tmp_path / "c" / "release").rglob("*.*")] == ["lab8.ipynb"]
    assert address in (tmp_path / "c" / "release" / "lab8" / "lab8.ipynb").read_text(encoding="utf-8")
    with pytest.raises(HarmlabError, match="holds other files"):
        build_course(tmp_path)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["s1/lab8/lab8.ipynb", "s2/lab8/lab8.ipynb"], ["s1", "s2"]),
        (["class/s1/lab8.ipynb", "class/s2/lab8.ipynb"], ["s1", "s2"]),
        (["class/s1_lab8.ipynb", "class/lab8-s2.ipynb", "__MACOSX/class/._s1"], ["s2", "s1"]),
        (["s1/lab1.ipynb", "s1/lab8.ipynb"], ["s1", "s1"]),
        (["../../s1/lab8.ipynb"], ["s1"]),
    ],
)
def test_whose_file_is_whose(tmp_path, names, ids):
    with zipfile.ZipFile(tmp_path / "upload.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    assert [upload.student.id for upload in read_uploads(tmp_path / "upload.zip")] == ids


@pytest.fixture
def cluster():
    """A real scheduler and two worker processes, on loopback."""
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


def test_two_dask_workers_give_the_same_marks_though_one_is_killed(own, cluster, tmp_path):
    slow = ("def ", "import time; time.sleep(2)\ndef ")
    files = {f"s{n}.ipynb": solution(own, "lab1", bounds=slow) for n in range(3)}
    files["wrong.ipynb"] = solution(own, "lab1", coverage=("n + 1", "n"))
    alone = grade(shutil.copytree(own, tmp_path / "alone" / "course"), files, jobs=2)
    killed = []

    def kill_a_busy_worker():
        while not any(worker.processing for worker in cluster.scheduler.workers.values()):
            time.sleep(0.05)
        time.sleep(1)
        killed.append(cluster.workers[0].pid)
        os.kill(killed[0], signal.SIGKILL)

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    assert grade(own, files, cluster=cluster.scheduler_address) == alone and killed
    assert alone[0] == {"s0": 14, "s1": 14, "s2": 14, "wrong": 10}
