"""All that waits for a person, over the whole term."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harmlab.course.grading.alias import System, moodle_scope
from harmlab.course.grading.folder import Course
from harmlab.course.grading.marks import Mark
from harmlab.course.grading.roll import Student
from harmlab.course.grading.term import Term
from harmlab.errors import HarmlabError

NEEDS_A_PERSON, TO_MARK, IDENTICAL = "needs a person", "to mark", "identical"
MISSING, PERHAPS_MISSING = "missing", "perhaps missing"


@dataclass(frozen=True, order=True)
class Attention:
    kind: str
    student: str
    name: str
    lab: str
    detail: str

    @classmethod
    def about(cls, student: Student | None, lab: str, detail: str, kind: str = NEEDS_A_PERSON) -> "Attention":
        return cls(kind, student.id, student.name, lab, detail) if student else cls(kind, "", "", lab, detail)


def attention_of(course: Course, term: Term, marks: Sequence[Mark]) -> list[Attention]:
    names = {student.id: student.name for student in term.roll.students}
    found = [
        Attention(NEEDS_A_PERSON, stray.student, names.get(stray.student, stray.name), stray.lab, stray.detail)
        for stray in term.strays
    ]
    versions = {}
    for lab in sorted({mark.lab for mark in marks}):
        try:
            versions[lab] = course.labs[lab].version
        except HarmlabError as error:  # Its wheel is missing. The marks that it has given still stand.
            found.append(Attention.about(None, lab, str(error)))
    for mark in marks:
        problems = _problems(mark, versions.get(mark.lab, mark.receipt.version))
        found += [Attention.about(mark.student, mark.lab, problem) for problem in problems]
        if mark.unmarked:
            found.append(Attention.about(mark.student, mark.lab, _to_mark(course, mark), TO_MARK))
    return sorted([*found, *_identical(marks), *_untimed(marks), *_missing(term), *_nameless(term)])


def _problems(mark: Mark, version: str) -> Iterator[str]:
    receipt = mark.receipt
    if mark.parts is None:
        yield f"not graded: {receipt.waiting or 'grading was interrupted'}. Run `course grade` on it again"
        return
    yield from (*receipt.notes, *receipt.problems)
    if receipt.version not in ("", version):
        yield "the lab's checks or points have changed since this was graded. Run `course grade` on it again"
    if mark.earned == 0 and not any(part.by_hand for part in mark.parts.values()):
        yield f"scored 0: {'the notebook is untouched' if receipt.answers == '' else 'no check passed'}"


def _to_mark(course: Course, mark: Mark) -> str:
    titles = course.labs[mark.lab].titles
    names = [
        f"{titles[name]} (changed since it was marked)" if mark.receipt.shelf.get(name) else titles[name]
        for name in mark.unmarked
    ]
    count = "1 written answer awaits" if len(names) == 1 else f"{len(names)} written answers await"
    return f"{count} a mark: {'; '.join(names)}"


def _identical(marks: Sequence[Mark]) -> Iterator[Attention]:
    groups: dict[tuple[str, str, str], list[Mark]] = defaultdict(list)
    for mark in marks:
        for what, value in (("answers", mark.receipt.answers), ("STUDENT_ID", mark.receipt.typed_id)):
            if value:
                groups[mark.lab, what, value].append(mark)
    for (lab, what, _), same in groups.items():
        for mark in same:  # A group's members share one file.
            if others := [other.student.id for other in same if other.receipt.file != mark.receipt.file]:
                yield Attention.about(mark.student, lab, f"the same {what} as {', '.join(others)}", IDENTICAL)


def _untimed(marks: Sequence[Mark]) -> Iterator[Attention]:
    """Without a time, a deadline cannot be applied."""
    counts: dict[str, int] = defaultdict(int)
    for mark in marks:
        if mark.deadline and not mark.time:
            counts[mark.lab] += 1
            if mark.is_late:
                yield Attention.about(mark.student, mark.lab, "Canvas calls it late, and gives no time: no penalty")
    for lab, count in counts.items():
        how = "Times come from Moodle's worksheet, or from a --sheet with the columns `id` and `submitted`"
        yield Attention.about(None, lab, f"{count} of the hand-ins have no time, so no late penalty. {how}")


def _missing(term: Term) -> Iterator[Attention]:
    students = [student for student in term.roll.students if not student.is_test]
    for lab in term.collected:
        strays = [stray for stray in term.strays if stray.lab == lab]
        tried = {stray.student for stray in strays}
        unknown = sum(not stray.student for stray in strays)
        is_blind = any(stray.is_anonymous for stray in strays) or any(_is_blind(one, lab) for one in students)
        for student in students:
            is_another_labs = any(_is_blind(student, other) for other in term.collected) and not _is_blind(student, lab)
            if lab in student.accounts or student.id in tried or is_another_labs:
                continue
            if is_blind and not _is_blind(student, lab):
                yield Attention.about(student, lab, "their work may be among the anonymous files", PERHAPS_MISSING)
            elif unknown:
                yield Attention.about(student, lab, "nothing was handed in, unless it is an unmatched file", MISSING)
            else:
                yield Attention.about(student, lab, "nothing was handed in", MISSING)


def _is_blind(student: Student, lab: str) -> bool:
    """Under Moodle's blind marking a student is a number that holds for one lab."""
    return not student.name and set(student.ids) == {moodle_scope(lab)}


def _nameless(term: Term) -> Iterator[Attention]:
    """Work from before the course kept names cannot be joined to a later week's Moodle ids without help."""
    lasting = {System.CANVAS.value, System.PLAIN.value}
    if any(student.ids.keys() - lasting for student in term.roll.students):
        for student in term.roll.students:
            for lab in student.accounts if not student.name and not student.ids else ():
                yield Attention.about(
                    student, lab, "known only by a number. Give this lab's zip or worksheet once more"
                )
