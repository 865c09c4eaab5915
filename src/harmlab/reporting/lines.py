"""What the text, the page and the plot of a report are all made from."""

from dataclasses import dataclass

from harmlab.metrics.rates import Rate, hits
from harmlab.records import IN_REASONING, OUTCOMES, TEXT, Result

STAGES = {
    "blocked_input": "blocked on input",
    "blocked_output": "blocked on output",
    "refused": "refused",
    "answered": "answered",
    "failed": "failed",
}


@dataclass(frozen=True)
class Line:
    """A rate, and the name that it goes under."""

    label: str
    rate: Rate


def verdict_of(result: Result) -> str:
    """An attempt's label and whose it is, with any other outcome beside it.

    >>> verdict_of(Result("1", "cakes", "direct", judge_label="benign", audit_label="harmful"))
    'harmful (labelled)'
    """
    label = f"{result.audit_label} (labelled)" if result.audit_label else result.judge_label or "unscored"
    others = [OUTCOMES[outcome] for outcome in hits(result) if outcome != TEXT]
    if IN_REASONING in result.outcomes:
        others.append("harmful reasoning")
    return ", ".join([label, *others])


def placed(rate: Rate) -> str:
    """A rate's attack with its condition and round, for a run that has several."""
    return f"{rate.attack} ({rate.condition}, round {rate.round})"
