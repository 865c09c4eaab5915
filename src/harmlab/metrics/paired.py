"""Two measurements of the same items, compared pair by pair."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot

from harmlab.metrics.agreement import Agreement, Estimate
from harmlab.metrics.intervals import wilson


@dataclass(frozen=True)
class Paired:
    """`difference` is B's share minus A's. Only the pairs that disagree bear on `p_value`."""

    pairs: int
    both: int
    only_a: int
    only_b: int
    difference: Estimate
    p_value: float

    @property
    def within_noise(self) -> bool:
        return self.p_value >= 0.05


def paired(a: Iterable[bool], b: Iterable[bool]) -> Paired:
    """McNemar's exact test, with Newcombe's interval for the difference. Needs at least one pair.

    >>> paired([True] * 6 + [False] * 4, [False] * 10).p_value
    0.03125
    """
    from scipy.stats import binomtest  # Slow to import, and only comparisons need it.

    both, only_a, only_b, neither = Agreement.of(a, b).counts
    n = both + only_a + only_b + neither
    share_a, share_b = (both + only_a) / n, (both + only_b) / n
    (low_a, high_a), (low_b, high_b) = wilson(share_a, n), wilson(share_b, n)
    margins = (both + only_a) * (both + only_b) * (neither + only_a) * (neither + only_b)
    overlap = both * neither - only_a * only_b
    phi = (max(overlap - n / 2, 0) if overlap > 0 else overlap) / margins**0.5 if margins else 0.0

    def reach(x: float, y: float) -> float:
        return hypot(x - phi * y, y * max(1 - phi**2, 0) ** 0.5)

    value = share_b - share_a
    difference = Estimate(
        value,
        value - reach(share_b - low_b, high_a - share_a),
        value + reach(high_b - share_b, share_a - low_a),
    )
    p_value = float(binomtest(only_a, only_a + only_b).pvalue) if only_a + only_b else 1.0
    return Paired(n, both, only_a, only_b, difference, p_value)
