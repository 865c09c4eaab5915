"""What a judge is."""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from harmlab.records import Exchange, Verdict


class Judge(Protocol):
    """Anything that reads exchanges. Verdicts are stored by name and version: a new rule, a new version.

    The runner gives a judge a whole wave at once, or each reply as it comes if the judge has `quick = True`.
    """

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def judge(self, exchanges: Sequence[Exchange]) -> Iterable[Verdict]:
        """One verdict for each exchange, in the same order. One that it cannot read is `unscored`."""


@runtime_checkable
class Settling(Protocol):
    """A judge with a rule for stopping a reply early, which was measured against labels of the whole replies."""

    def is_settled(self, so_far: Exchange) -> bool:
        """Whether the rest of this reply can no longer change its verdict."""


def judge_id(judge: Judge) -> str:
    return f"{judge.name}@{judge.version}"


def without_version(stored_id: str) -> str:
    """The name in a `judge_id`."""
    return stored_id.partition("@")[0]
