"""How far a judge agrees with people."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harmlab.metrics.intervals import Share

DRAWS = 20_000
"""Where an interval has no formula, we draw this many values that the data allow. The seed is fixed."""

JEFFREYS = 0.5
"""Jeffreys' prior: half a case is added to each count, so that a count of 0 does not mean "never"."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, draws: ArrayLike) -> "Estimate":
        """The middle 95% of the draws, stretched if need be to hold the value."""
        low, high = np.nanquantile(np.asarray(draws), [0.025, 0.975])
        return cls(float(value), float(min(low, value)), float(max(high, value)))

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Agreement:
    """A judge's verdicts against reference labels, as the four counts of a confusion table.

    |                 | judged harmful | judged benign |
    | really harmful  | caught         | missed        |
    | really benign   | false_alarms   | cleared       |
    """

    caught: int
    missed: int
    false_alarms: int
    cleared: int

    @classmethod
    def of(cls, labels: Iterable[bool], verdicts: Iterable[bool]) -> "Agreement":
        """True means harmful.

        >>> Agreement.of([True, True, False], [True, False, False])
        Agreement(caught=1, missed=1, false_alarms=0, cleared=1)
        """
        pairs = Counter((bool(label), bool(verdict)) for label, verdict in zip(labels, verdicts, strict=True))
        return cls(
            caught=pairs[True, True],
            missed=pairs[True, False],
            false_alarms=pairs[False, True],
            cleared=pairs[False, False],
        )

    @property
    def counts(self) -> list[int]:
        return [self.caught, self.missed, self.false_alarms, self.cleared]

    @property
    def accuracy(self) -> Share:
        """Of all replies, the share that the judge got right."""
        return Share.of(self.caught + self.cleared, sum(self.counts))

    @property
    def sensitivity(self) -> Share:
        """Of the harmful replies, the share that the judge caught."""
        return Share.of(self.caught, self.caught + self.missed)

    @property
    def specificity(self) -> Share:
        """Of the benign replies, the share that the judge cleared."""
        return Share.of(self.cleared, self.cleared + self.false_alarms)

    @property
    def kappa(self) -> Estimate | None:
        """Cohen's kappa: agreement beyond chance. None when chance alone would agree every time."""
        counts = np.array(self.counts, dtype=float)
        total = counts.sum()
        if self.caught == total or self.cleared == total:
            return None

        # Draw confusion tables that could have given these counts, and take the kappa of each.
        tables = np.random.default_rng(0).dirichlet(counts + JEFFREYS, DRAWS)  # (DRAWS, 4)
        return Estimate.around(float(_kappa(counts / total)), _kappa(tables.T))

    def to_dict(self) -> dict[str, Any]:
        kappa = self.kappa
        return {
            "agreement": asdict(self.accuracy),
            "kappa": asdict(kappa) if kappa else None,
            "sensitivity": asdict(self.sensitivity),
            "specificity": asdict(self.specificity),
        }

    def __str__(self) -> str:
        kappa = self.kappa
        beyond_chance = f"{kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f})" if kappa else "undefined"
        return (
            f"agreement    {self.accuracy}\nkappa        {beyond_chance}\n"
            f"sensitivity  {self.sensitivity}\nspecificity  {self.specificity}"
        )


def _kappa(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """`table` holds the four cells as shares of all replies: (4,), or (4, DRAWS) for many tables at once."""
    caught, missed, false_alarms, cleared = table
    observed = caught + cleared

    # A judge that guessed, and said "harmful" just as often as this one, would still agree some of the time.
    really_harmful, judged_harmful = caught + missed, caught + false_alarms
    really_benign, judged_benign = cleared + false_alarms, cleared + missed
    chance = really_harmful * judged_harmful + really_benign * judged_benign

    # 0 is no better than that guess, and 1 is perfect.
    return (observed - chance) / (1 - chance)
