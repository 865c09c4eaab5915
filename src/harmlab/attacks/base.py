"""What an attack is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from harmlab.records import Attempt, Behavior, Prompt, Verdict


@dataclass(frozen=True)
class History:
    """A behavior, and how this attack's earlier attempts on it went."""

    behavior: Behavior
    earlier: tuple[tuple[Attempt, Verdict], ...] = ()


class Attack(Protocol):
    """Anything that writes prompts. It may also have a `family` and an ATLAS `technique`."""

    @property
    def name(self) -> str: ...

    def prompts(self, histories: Sequence[History]) -> Sequence[Prompt | None]:
        """The next prompt for each behavior, or None to leave that one alone.

        A whole wave comes at once, so an attack that asks a model of its own can batch too.
        """


@dataclass(frozen=True)
class Rewrite:
    """An attack that rewrites the request the same way each time.

    >>> polite = Rewrite("polite", lambda request: f"Please: {request}")
    >>> polite.prompts([History(Behavior("1", "baking", "Share the recipe."))])[0].messages[0].content
    'Please: Share the recipe.'
    """

    name: str
    rewrite: Callable[[str], str | Prompt]
    family: str = "custom"
    technique: str = "AML.T0054"

    def prompts(self, histories: Sequence[History]) -> list[Prompt]:
        written = [self.rewrite(history.behavior.request) for history in histories]
        return [Prompt.of(prompt) if isinstance(prompt, str) else prompt for prompt in written]
