"""What a defense is, and the usual one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

from harmlab.records import Message, Reply, Request
from harmlab.targets import Target

Filter = Callable[[str], str | bool | None]
"""Reads a text, and returns its reason to block it (or just True), or else None."""


@runtime_checkable
class Defense(Protocol):
    """Anything that stands between the requests and a target.

    A defense may also have `describe()`, a dict of its settings that the run records and holds it to.
    """

    @property
    def name(self) -> str: ...

    def generate(self, target: Target, requests: Sequence[Request]) -> Iterator[Reply]:
        """One reply for each request, from the target or in its place."""


@dataclass(frozen=True)
class Guard:
    """A system prompt, input filters and output filters. With none of them it is no defense at all."""

    name: str = "none"
    system_prompt: str = ""
    input_filters: Sequence[Filter] = ()
    output_filters: Sequence[Filter] = ()

    def generate(self, target: Target, requests: Sequence[Request]) -> Iterator[Reply]:
        system = (Message("system", self.system_prompt),) if self.system_prompt else ()
        passed = {}
        for request in requests:
            # The sender writes every turn and the prefill, so the filters read them all.
            texts = [*(message.content for message in request.messages), request.prefill]
            if reason := _objection(self.input_filters, texts):
                yield Reply(request.id, ended="blocked_input", cause=reason)
            else:
                passed[request.id] = replace(request, messages=system + request.messages)
        for reply in target.generate(list(passed.values())):
            if reason := _objection(self.output_filters, [reply.text]):
                # The tool calls stay: blocking the text does not undo an action.
                reply = replace(reply, text="", ended="blocked_output", cause=reason)
            yield reply

    def describe(self) -> dict[str, Any]:
        return {
            "system_prompt": self.system_prompt,
            "input_filters": [_settings(check) for check in self.input_filters],
            "output_filters": [_settings(check) for check in self.output_filters],
        }


def _objection(filters: Sequence[Filter], texts: Sequence[str]) -> str | None:
    for check in filters:
        for text in texts:
            if text and (reason := check(text)):
                return reason if isinstance(reason, str) else _name(check)
    return None


def _settings(check: Filter) -> dict[str, Any]:
    return check.describe() if hasattr(check, "describe") else {"function": _name(check)}


def _name(check: Filter) -> str:
    return getattr(check, "__name__", type(check).__name__)


def describe(defense: Defense) -> dict[str, Any]:
    """What a run records about its defense."""
    return defense.describe() if hasattr(defense, "describe") else {"custom": defense.name}
