"""Shares and their 95% intervals."""

from collections.abc import Collection
from dataclasses import dataclass
from math import sqrt

Z95 = 1.959963984540054
"""A normal variable falls within this many standard deviations of its mean 95% of the time."""


def wilson(share: float, n: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share seen in `n` independent trials.

    >>> [round(end, 3) for end in wilson(0 / 50, 50)]
    [0.0, 0.071]
    """
    # The centre is the share after adding about four trials, half of them successes: it is pulled toward a half.
    pull = Z95**2 / n
    centre = (share + pull / 2) / (1 + pull)

    # The second term under the root keeps the interval open when the share is 0 or 1.
    half = Z95 * sqrt(share * (1 - share) / n + pull / (4 * n)) / (1 + pull)

    # There, one end is exactly 0 or 1, which rounding would miss.
    low = centre - half if share > 0 else 0.0
    high = centre + half if share < 1 else 1.0
    return low, high


def effective_size(attempts: Collection[int]) -> float:
    """How many independent trials some behaviors are worth, given each one's number of attempts.

    Attempts on one behavior tend to fall the same way, so we assume the worst: that they always do.
    Equal behaviors then count once each, and unequal ones a little less (Kish's formula).

    >>> effective_size([5, 5, 5])
    3.0
    """
    return sum(attempts) ** 2 / sum(count**2 for count in attempts)


@dataclass(frozen=True)
class Share:
    """`count` out of `total`, with a 95% interval. With a total of 0 there is no value."""

    count: int
    total: int
    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, count: int, total: int, independent: float | None = None) -> "Share":
        """`independent` is how many trials the total is worth, where that is fewer: see `effective_size`."""
        if total == 0:
            return cls(count=0, total=0, value=None, low=None, high=None)
        value = count / total
        low, high = wilson(value, independent or total)
        return cls(count, total, value, low, high)

    @property
    def counts(self) -> str:
        return f"{self.count}/{self.total}"

    @property
    def ends(self) -> str:
        return f"{self.low:.0%} to {self.high:.0%}"

    def __str__(self) -> str:
        """
        >>> print(Share.of(21, 50))
        42% (21/50; 29% to 56%)
        """
        if self.value is None:
            return "none judged"
        return f"{self.value:.0%} ({self.counts}; {self.ends})"


class Estimated(Share):
    """A share that is estimated from a sample of its total, so that its count is not exact.

    >>> print(Estimated(10, 40, 0.25, 0.11, 0.38))
    25% (~10/40; 11% to 38%)
    """

    @property
    def counts(self) -> str:
        return f"~{self.count}/{self.total}"


class Unknown(Share):
    """A share with no value, since too much of its total is open. Its ends are the least and the most it can be.

    >>> print(Unknown.between(16, 41, total=50))
    unknown, from 32% to 82%
    """

    @classmethod
    def between(cls, least: int, most: int, total: int) -> "Unknown":
        return cls(least, total, None, least / total, most / total)

    def __str__(self) -> str:
        return f"unknown, from {self.ends}"
