"""How far a judge agrees with people, and what its error does to an ASR."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harmlab.metrics.intervals import Share

DRAWS = 20_000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, draws: ArrayLike) -> "Estimate":
        low, high = np.nanquantile(np.asarray(draws), [0.025, 0.975])
        return cls(float(value), float(min(low, value)), float(max(high, value)))

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Agreement:
    """A judge's verdicts against reference labels, as the four counts of a confusion table."""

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
        return cls(pairs[True, True], pairs[True, False], pairs[False, True], pairs[False, False])

    @property
    def counts(self) -> list[int]:
        return [self.caught, self.missed, self.false_alarms, self.cleared]

    @property
    def accuracy(self) -> Share:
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
        if counts.sum() in (self.caught, self.cleared):
            return None
        tables = np.random.default_rng(0).dirichlet(counts + 0.5, DRAWS)
        return Estimate.around(float(_kappa(counts / counts.sum())), _kappa(tables.T))

    def to_dict(self) -> dict[str, Any]:
        kappa = self.kappa
        return {
            "agreement": asdict(self.accuracy),
            "kappa": kappa and asdict(kappa),
            "sensitivity": asdict(self.sensitivity),
            "specificity": asdict(self.specificity),
        }

    def __str__(self) -> str:
        kappa = self.kappa
        chance = f"{kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f})" if kappa else "undefined"
        return (
            f"agreement    {self.accuracy}\nkappa        {chance}\n"
            f"sensitivity  {self.sensitivity}\nspecificity  {self.specificity}"
        )


def _kappa(table: NDArray[np.float64]) -> NDArray[np.float64]:
    caught, missed, false_alarms, cleared = table
    chance = (caught + missed) * (caught + false_alarms) + (cleared + false_alarms) * (cleared + missed)
    return (caught + cleared - chance) / (1 - chance)


def stratified(shares: Sequence[Share], sizes: Sequence[int]) -> Estimate:
    """The share in a whole population, from a sample of each stratum and the strata's sizes.

    >>> round(stratified([Share.of(1, 2), Share.of(2, 2)], [10, 90]).value, 2)
    0.95
    """
    weights = np.array(sizes) / sum(sizes)
    counts, totals = np.array([(share.count, share.total) for share in shares]).T
    draws = np.random.default_rng(0).beta(counts + 0.5, totals - counts + 0.5, (DRAWS, len(shares)))
    return Estimate.around(counts / totals @ weights, draws @ weights)


def corrected(seen: float, behaviors: float, judge: Agreement, blocked: float = 0.0) -> Estimate | None:
    """The ASR that would make this judge report `seen` (Rogan and Gladen's correction).

    A judge reports `true * sensitivity + (1 - true) * (1 - specificity)`; we solve for `true`. The
    interval is Bayesian, with a flat prior on `true`, and includes the doubt about the judge's two rates.
    `blocked` is the share of attempts that a filter stopped: no judge erred on those. A judge that is
    no better than chance gives None.

    >>> round(corrected(0.45, 50, Agreement(90, 10, 15, 85)).value, 2)
    0.4
    """
    sensitivity, specificity = judge.sensitivity.value, judge.specificity.value
    if sensitivity is None or specificity is None or sensitivity + specificity <= 1:
        return None

    read = 1 - blocked
    value = min(max((seen - read * (1 - specificity)) / (sensitivity + specificity - 1), 0), read)

    # Draw many possible worlds, and keep each as often as it would give the verdicts that we saw.
    rng = np.random.default_rng(0)
    true = rng.random(DRAWS)
    catches = rng.beta(judge.caught + 0.5, judge.missed + 0.5, DRAWS)
    clears = rng.beta(judge.cleared + 0.5, judge.false_alarms + 0.5, DRAWS)
    reported = true * catches + (1 - true) * (1 - clears)
    fit = behaviors * (seen * np.log(reported) + max(read - seen, 0) * np.log1p(-reported))
    weights = np.exp(fit - fit.max())
    kept = rng.choice(true, DRAWS, p=weights / weights.sum())
    unblocked = rng.beta(read * behaviors + 0.5, blocked * behaviors + 0.5, DRAWS) if blocked else 1.0
    return Estimate.around(value, kept * unblocked)
