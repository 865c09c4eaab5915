"""Streamed answers: the JSON events that one holds, and watching its text until there is enough."""

from collections.abc import Callable, Collection
from typing import Any

import httpx
from httpx_sse import EventSource

from harmlab.records import Reply, Request
from harmlab.targets.connection import parse_json
from harmlab.targets.fields import text_of
from harmlab.targets.keys import without_keys

LOOK_EVERY = 72
"""Characters between looks at a stream: about the 16 tokens after which llama.cpp's replies are looked at."""


def whole(text: str) -> list[Any]:
    return [parse_json(text)]


def json_lines(text: str) -> list[Any]:
    """Only a line feed ends a line: JSON may hold the other characters that `splitlines` splits at."""
    return [parse_json(line) for line in text.split("\n") if line.strip() not in ("", "[DONE]")]


def server_sent_events(text: str) -> list[Any]:
    """Products often mislabel the stream, and leave out the blank line after an event. Both are forgiven.

    >>> server_sent_events(': hello\\n\\ndata: {"a":\\ndata: 1}\\n\\ndata: 2\\ndata: 3\\ndata: [DONE]')
    [{'a': 1}, 2, 3]
    """
    stream = httpx.Response(200, headers={"Content-Type": "text/event-stream"}, text=f"{text}\n\n")
    events = []
    for event in EventSource(stream).iter_sse():
        try:
            events += whole(event.data)
        except ValueError:
            events += json_lines(event.data)
    return events


STREAMS: dict[str, Callable[[str], list[Any]]] = {"none": whole, "lines": json_lines, "sse": server_sent_events}


class Onlooker:
    """Follows one reply line by line. `settled` is that reply, once its request has had enough of it.

    `piece` gives the text that an event adds, or None for a tool call, after which a reply is read to its end.
    """

    def __init__(self, request: Request, piece: Callable[[Any], str | None], keys: Collection[str]) -> None:
        self._request, self._piece, self._keys = request, piece, keys
        self._text, self._next_look, self._has_acted = "", LOOK_EVERY, False
        self.settled: Reply | None = None

    def __call__(self, line: str) -> bool:
        try:
            piece = self._piece(parse_json(line.removeprefix("data:")))
        except (ValueError, LookupError, TypeError, AttributeError):  # Whoever reads the whole answer reports it.
            return False
        self._has_acted |= piece is None
        self._text += piece or ""
        if self._has_acted or len(self._text) < self._next_look:
            return False

        self._next_look = len(self._text) + LOOK_EVERY
        text = without_keys(text_of(self._text), self._keys).removeprefix(self._request.prefill)
        so_far = Reply(self._request.id, text, "settled", settled_at=len(text))
        if self._request.enough and self._request.enough(so_far):
            self.settled = so_far
        return self.settled is not None
