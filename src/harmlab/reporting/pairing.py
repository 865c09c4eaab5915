"""The one test between two rates, on the behaviors that both have, by the best evidence of each."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harmlab.metrics.agreement import Estimate
from harmlab.metrics.intervals import Estimated, Share
from harmlab.metrics.paired import ALPHA, mcnemar, paired, unpaired
from harmlab.metrics.trials import Trials
from harmlab.reporting.stalls import WHOLE_ANSWERS

CUT = "cannot tell: replies cut off"
ONE_AUDITED = "cannot tell: audit both"
FEW_LABELS = "cannot tell: label more"
ADVICE = {
    CUT: f"Too many replies were cut off before they began, so some rates are not tested. {WHOLE_ANSWERS}",
    ONE_AUDITED: (
        "Labels have overturned verdicts, and some rates still rest on that judge. A test would measure its error, "
        "so there is none until `harmlab audit` has enough labels on both sides."
    ),
    FEW_LABELS: "More labels make an estimated difference sharper. With a label on every reply, the test is exact.",
}
ESTIMATED_NOTE = (
    "A count with ~ is estimated from an audit's sample, which cannot say which behaviors differ. There the "
    "difference and p come from the two estimates, and are more cautious than McNemar's test."
)


@dataclass(frozen=True)
class Arm:
    """One side of a test: a rate's attempts, and its range if too many replies were cut off."""

    trials: Trials = field(repr=False)
    unknown: Share | None = None

    def on(self, behaviors: set[Hashable]) -> "Arm":
        return Arm(Trials([trial for trial in self.trials.each if trial.behavior in behaviors]), self.unknown)

    @property
    def behaviors(self) -> set[Hashable]:
        return set(self.trials.by_behavior)

    @cached_property
    def share(self) -> Share:
        return self.unknown or self.trials.of_behaviors()

    @property
    def rests_on_judge(self) -> bool:
        return not (self.trials.is_audited or self.trials.is_certain)


@dataclass(frozen=True)
class Pairing:
    """A against B. A behavior counts as a success when any of its attempts was one.

    `both`, `only_a` and `only_b` are None unless each behavior's outcome is at hand. `difference` is B's share minus
    A's. It and `p_value` are None where something is an `obstacle` to any test.
    """

    a: Arm
    b: Arm

    @classmethod
    def of(cls, a: Arm, b: Arm) -> "Pairing | None":
        """None if they have no behavior in common, unless that may be because replies were cut off."""
        common = a.behaviors & b.behaviors
        return cls(a.on(common), b.on(common)) if common or a.unknown or b.unknown else None

    @property
    def pairs(self) -> int:
        return len(self.a.trials.by_behavior)

    @cached_property
    def obstacle(self) -> str | None:
        if self.a.unknown or self.b.unknown:
            return CUT
        judge_erred = any(trial.overturned for arm in (self.a, self.b) for trial in arm.trials.each)
        return ONE_AUDITED if judge_erred and (self.a.rests_on_judge or self.b.rests_on_judge) else None

    @property
    def is_estimated(self) -> bool:
        return isinstance(self.a.share, Estimated) or isinstance(self.b.share, Estimated)

    @cached_property
    def _outcomes(self) -> list[tuple[bool, bool]]:
        in_a, in_b = self.a.trials.broken(), self.b.trials.broken()
        return [(in_a[behavior], in_b[behavior]) for behavior in in_a]

    def _count(self, in_a: bool, in_b: bool) -> int | None:
        return None if self.obstacle or self.is_estimated else self._outcomes.count((in_a, in_b))

    @property
    def both(self) -> int | None:
        return self._count(True, True)

    @property
    def only_a(self) -> int | None:
        return self._count(True, False)

    @property
    def only_b(self) -> int | None:
        return self._count(False, True)

    @property
    def gain(self) -> float | None:
        """The value of `difference`, without the wait for its interval."""
        return None if self.obstacle else (self.b.share.value or 0.0) - (self.a.share.value or 0.0)

    @cached_property
    def difference(self) -> Estimate | None:
        if self.obstacle:
            return None
        if self.is_estimated:
            return self._unpaired()[0]
        return paired(*zip(*self._outcomes, strict=True)).difference

    @cached_property
    def p_value(self) -> float | None:
        if self.obstacle:
            return None
        return self._unpaired()[1] if self.is_estimated else mcnemar(self.only_a or 0, self.only_b or 0)

    def _unpaired(self) -> tuple[Estimate, float]:
        a, b = (Estimate(one.value or 0.0, one.low or 0.0, one.high or 0.0) for one in (self.a.share, self.b.share))
        return unpaired(a, b)

    @property
    def within_noise(self) -> bool:
        return is_noise(self.p_value)

    def reading(self, p_value: float | None) -> str:
        """What to conclude from a p, which may be this test's own or a corrected one."""
        if self.obstacle:
            return self.obstacle
        if is_noise(p_value):
            return FEW_LABELS if self.is_estimated else "within the noise"
        return "lower in B" if (self.gain or 0.0) < 0 else "higher in B"

    def to_dict(self) -> dict[str, Any]:
        counts = {"pairs": self.pairs, "both": self.both, "only_a": self.only_a, "only_b": self.only_b}
        return {**counts, "p_value": self.p_value, "is_estimated": self.is_estimated}


def is_noise(p_value: float | None) -> bool:
    """Whether no difference has been shown."""
    return p_value is None or p_value >= ALPHA


def advice(tests: list[Pairing], readings: list[str]) -> list[str]:
    """Notes on the tests that are not McNemar's."""
    notes = [ESTIMATED_NOTE] if any(test.is_estimated for test in tests) else []
    return notes + [note for reading, note in ADVICE.items() if reading in readings]


def figure(number: float | None, form: str = "") -> str:
    """A cell of a table of tests."""
    return "n/a" if number is None else format(number, form)
