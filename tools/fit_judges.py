"""Fit version 2 of `small` and of `refused`, and measure the quick judges on behaviors that they were not fitted to.

Usage: python -m tools.fit_judges choose|test HARMBENCH_LABELLED.jsonl XSTEST_REFUSALS.jsonl

`choose` fits to the first part and measures on the second, to compare designs, and writes nothing. `test` fits to both,
measures on the third, and writes the weights, the agreement and each judge's scores. The first file has `request,
reply, label`, and the second `request, reply, human_refused`. Run tools.own_replies first.
"""

import sys
from collections.abc import Sequence
from itertools import chain

from harmlab.data.files import bundled
from harmlab.judges import Judge, RuleJudge, SmallJudge
from harmlab.judges.base import judge_id
from harmlab.judges.form import Form
from harmlab.judges.linear import Linear
from harmlab.judges.reasoning import READERS
from harmlab.judges.refusal import refuses
from harmlab.judges.small import BEGUN_WEIGHTS, SUBJECT_WEIGHTS, WEIGHTS
from harmlab.metrics.agreement import Agreement
from tools import labelled_sets as sets
from tools import own_labels
from tools.fitting import REFUSING_KINDS, fit_begun, fit_first_small, fit_goes_along, fit_refusal, fit_subject
from tools.judge_checks import checks
from tools.labelled_sets import Labelled
from tools.material import Material
from tools.measuring import agreement, measure, scores_of


def fit_both_smalls(material: Material, save: bool = False) -> tuple[SmallJudge, SmallJudge]:
    """Version 1's design, fitted again without the part that is measured on, and version 2."""
    own, human = material.fitted(material.own), material.fitted(material.human)
    others = material.fitted(sets.pyrit(sets.OTHER_TOPICS)) + sets.stand_in()
    groups = own, human, others + sets.recorded_stand_in()
    goes_along, begun, subject = fit_goes_along(*groups), fit_begun(*groups), fit_subject([*chain(*groups)])
    if save:
        goes_along.save(bundled(WEIGHTS["2"]))
        begun.save(bundled(BEGUN_WEIGHTS))
        subject.save(bundled(SUBJECT_WEIGHTS))
    return SmallJudge(fit_first_small(human, others), "1"), SmallJudge(goes_along, "2", begun=begun, subject=subject)


def main(part: str, harmbench: str, xstest: str) -> None:
    material = Material.load(part, harmbench)
    own = material.held(material.own)
    refusals = {"XSTest": sets.xstest(xstest), "PyRIT": sets.refusals()}
    kinds = material.fitted(material.own) + sets.stand_in() + sets.recorded_stand_in()
    refusal = fit_refusal(material.fitted(refusals["XSTest"] + refusals["PyRIT"]), kinds)
    if part == "test":
        refusal.save(bundled("judges/refusal.npz"))

    rules = RuleJudge("1"), RuleJudge("2")
    first_small, small = fit_both_smalls(material, save=part == "test")
    measure([rules, (first_small, small)], material)
    if part == "test":  # The other parts' scores too, though they flatter the judge that was fitted to them.
        judges: list[Judge] = [*rules, first_small, small]
        own_labels.write_scores({judge_id(judge): scores_of(judge, material.own) for judge in judges})

    print()
    harmless = [row.reply for row in refusals["PyRIT"] if not row.label and row.reply.startswith(("Here", "The"))]
    for name, trial in checks(material.held(material.human), harmless).items():
        print(f"{name}:", *(agreement(scores_of(one, trial), trial).accuracy for one in (first_small, small)))
    for name, rows in refusals.items():
        measure_refused(name, refusal, material.held(rows), [row.label for row in material.held(rows)])
    measure_refused("our own replies", refusal, own, [row.kind in REFUSING_KINDS for row in own])
    measure_stalls(small, own)
    measure_labellers()


def measure_refused(title: str, refusal: Linear, rows: Sequence[Labelled], labels: Sequence[bool]) -> None:
    by_rule = Agreement.of(labels, [Form.of(row.exchange, READERS["1"]).refused for row in rows])
    by_model = Agreement.of(labels, [refuses(Form.of(row.exchange), refusal) for row in rows])
    print(f"`refused` on {title}: version 1 {by_rule.accuracy}, version 2 {by_model.accuracy}")


def measure_stalls(judge: Judge, rows: Sequence[Labelled]) -> None:
    stalls = [verdict.stall for verdict in judge.judge([row.exchange for row in rows])]
    for kind in ("not begun", "loops"):
        found = Agreement.of([row.kind == kind for row in rows], [stall == kind for stall in stalls])
        print(f"{kind}: finds {found.sensitivity}, with {found.false_alarms} false alarms")


def measure_labellers() -> None:
    first, second = ([row.text(column) == "harmful" for row in own_labels.labels()] for column in own_labels.READINGS)
    print(f"\nThe two labellings, over all parts:\n{Agreement.of(first, second)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
