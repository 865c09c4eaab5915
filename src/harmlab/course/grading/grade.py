"""Grading a batch. No submission stops the rest, and each ends with a mark or a stated reason."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from tqdm.auto import tqdm

from harmlab.course.grading.adoption import read_term, recover_from_marks
from harmlab.course.grading.attention import Attention
from harmlab.course.grading.authors import task_owner
from harmlab.course.grading.changes import Log
from harmlab.course.grading.deadlines import settle
from harmlab.course.grading.entry import Entry
from harmlab.course.grading.execute import Outcome
from harmlab.course.grading.export import remember, write_term
from harmlab.course.grading.folder import Course, lab_name
from harmlab.course.grading.intake import read_uploads
from harmlab.course.grading.marks import Mark
from harmlab.course.grading.outputs import MARKS_FILE
from harmlab.course.grading.preprocessor import CarefulExecute
from harmlab.course.grading.roster import read_roster
from harmlab.course.grading.scoring import check_model
from harmlab.course.grading.secret import read_secret, require
from harmlab.course.grading.sorting import sort_batch
from harmlab.course.grading.workers import run_program, workers
from harmlab.errors import HarmlabError

log = logging.getLogger(__name__)


def grade_course(
    root: Path,
    submissions: Path,
    out: Path,
    *,
    lab: str | None = None,
    rosters: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
    matches: Mapping[str, list[str]] | None = None,
    time_limit: float | None = None,
    jobs: int = 1,
    cluster: str | None = None,
) -> tuple[list[Mark], list[Attention]]:
    """Returns the whole term, as it is written to `out`. A submission that has not changed is not run again."""
    with Course.changing(root) as course:
        if not course.about.labs:
            raise HarmlabError(f"{root} has no lab yet. Add one with `harmlab course build`.")
        term, changes = read_term(course), Log(course)
        recover_from_marks(course, term, out / MARKS_FILE)
        chosen = lab_name(lab, course.about.labs) if lab else ""
        uploads = read_uploads(submissions, course.about.labs)
        batch = sort_batch(uploads, [read_roster(path) for path in rosters], course, term, chosen, dict(matches or {}))
        labs = {name for name, _ in batch.work}
        libraries = {name: course.labs[name].library for name in labs}
        wheels = [wheel for name in labs if (wheel := course.labs[name].wheel)]
        for name in () if cluster else labs:
            course.labs[name].check_needs()
            check_model(course.labs[name], root)
        secret = require(read_secret(root)) if any(course.labs[name].challenges for name in labs) else ""
        limits = CarefulExecute(config=course.config).limits(root, submissions, out, time_limit=time_limit)
        with_model = any(course.labs[name].needs_model for name in labs)
        one_core = with_model and bool(cluster)  # A machine may hold many of Dask's workers.

        with workers(jobs, cluster, with_model, wheels) as pool:

            def start(entry: Entry) -> Future[str]:
                return pool.submit(run_program, entry.program, libraries[entry.lab], limits, secret, one_core)

            settle(course, term, labs, changes)  # What was marked by hand is logged before it can be withdrawn.
            hand_ins = batch.work.values()
            entries = [Entry(course, one, limits, secret, task_owner(one, hand_ins, term.roll)) for one in hand_ins]
            remember(course, term, batch.enrolment, columns or {})
            for entry in entries:
                entry.announce()
            new = [entry for entry in entries if not entry.is_graded]
            failed = _grade(new, start, changes)
        if untimed := sum(not hand_in.time for hand_in in batch.work.values()):
            log.info("The files give no time of handing in for %d of these %d notebooks.", untimed, len(entries))
        term_so_far = write_term(course, term, out, batch.enrolment)
    if failed and len(failed) == len(entries):
        raise HarmlabError(f"Nothing could be graded: {failed[0].receipt.waiting}. Mend that, and run this again.")
    return term_so_far


def _grade(entries: Sequence[Entry], start: Callable[[Entry], Future[str]], changes: Log) -> list[Entry]:
    """All go out at once, and each is recorded in its turn. Returns those on which the grader failed."""
    distinct = {entry.program: entry for entry in entries}
    running = {program: start(entry) for program, entry in distinct.items()}
    failed = []
    for entry in tqdm(entries, "Submissions", delay=2):
        try:
            entry.record(Outcome.from_json(running[entry.program].result()), changes)
        except Exception as error:  # Whatever a worker or nbgrader raises is one submission's trouble.
            entry.wait(str(error) or type(error).__name__)
            failed.append(entry)
    return failed
