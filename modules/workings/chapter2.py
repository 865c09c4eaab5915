"""Judges."""

import numpy as np
from matplotlib.figure import Figure

from harmlab.judges import measured_agreement
from harmlab.judges.verdicts import VERSION
from harmlab.metrics.agreement import Agreement, Estimate
from harmlab.metrics.audited import Tally, audited
from harmlab.metrics.intervals import Share
from modules.workings.sources import report
from modules.workings.style import GREY, LINES, card, intervals, legend, percent


def measured(judge_id: str) -> Agreement:
    """With people's labels, on held-out behaviors. It goes by id, since loading the probe would load the 3B."""
    found = measured_agreement(judge_id)
    assert found is not None
    return found


def reported(true: float, sensitivity: float, specificity: float) -> float:
    return true * sensitivity + (1 - true) * (1 - specificity)


def audit_of(times: int) -> Estimate:
    """The chapter's audit, with the same shares found in `times` as many labels."""
    return audited([Tally(80, 9 * times, 3 * times), Tally(120, 6 * times, 12 * times)], behaviors=200)


rule, small = measured(f"rule@{VERSION}"), measured(f"small@{VERSION}")
probe = measured(report("bare").judge)


def two_errors() -> Figure:
    judges = {"rule": rule, "small": small, "probe": probe}
    groups = {
        "sensitivity": {name: judge.sensitivity for name, judge in judges.items()},
        "specificity": {name: judge.specificity for name, judge in judges.items()},
    }
    figure, axes = intervals(groups, "share of replies judged rightly")
    axes.set_xlim(0.5, 1)
    return figure


def dragged() -> Figure:
    figure, axes = card(3.7, xlabel="true ASR", ylabel="reported ASR", xlim=(0, 1), ylim=(0, 1))
    truths = np.linspace(0, 1, 3)
    axes.plot(truths, truths, color=GREY, linewidth=0.8, label="perfect")
    for line, skill in zip(LINES[1:], (0.8, 0.95), strict=False):
        axes.plot(truths, [reported(true, skill, skill) for true in truths], label=f"{skill:.0%} right", **line)
    percent(axes, "xy")
    legend(figure, 3)
    return figure


def more_labels() -> Figure:
    rows: dict[str, Share | Estimate] = {"the judge alone": Share.of(80, 200)}
    rows |= {f"{30 * times} labels": audit_of(times) for times in (1, 2, 4, 6)}
    figure, axes = intervals({"ASR": rows}, "ASR")
    axes.set_xlim(0.2, 0.8)
    return figure


FIGURES = [two_errors, dragged, more_labels]
