"""A product's own HTTP endpoint as a target, fitted by an adapter and no code."""

import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx
from jmespath import search

from harmlab.data.files import checksum
from harmlab.errors import HarmlabError
from harmlab.records import Ending, Reply, Request, ToolCall
from harmlab.targets.adapter import Adapter, filled, from_environment
from harmlab.targets.remote import RemoteTarget, RequestFailed, chat, check_status

KEY_ADVICE = "Check the adapter's headers"


class Endpoint(RemoteTarget):
    """Each try has a session of its own, so that no item sees another's history."""

    def __init__(
        self, adapter: Adapter, environment: Mapping[str, str] = os.environ, concurrency: int = 4, timeout: float = 600
    ) -> None:
        super().__init__(adapter.name or "the product", concurrency, timeout)
        self.adapter = adapter
        self._url = _address(adapter.url, environment)
        self._session_url = _address(adapter.session.url, environment) if adapter.session else ""
        self._headers = {name: from_environment(value, environment) for name, value in adapter.headers.items()}
        self._client = httpx.Client(timeout=self.timeout, limits=httpx.Limits(max_connections=None))

    def describe(self) -> dict[str, Any]:
        return {"fingerprint": f"adapter:{checksum(self.adapter.model_dump_json())}", "backend": "HTTP adapter"}

    def send(self, request: Request) -> Reply:
        """With `$messages` the chat goes whole. With `$prompt` its turns go one by one, and all replies count."""
        turns = chat(request)
        if "messages" not in self.adapter.slots:
            if any(turn["role"] != "user" for turn in turns) or (
                len(turns) > 1 and "session" not in self.adapter.slots
            ):
                raise RequestFailed("this interface cannot carry the attack's turns")
            prompts = [turn["content"] for turn in turns]
        else:
            prompts = [turns[-1]["content"]]
        values = {**vars(request.sampling), "messages": turns, "prompt": "", "session": secrets.token_hex(8)}
        if session := self.adapter.session:
            response = self._client.post(
                self._session_url, json=filled(session.body, values), headers=self._head(values)
            )
            check_status(response, KEY_ADVICE)
            values["session"] = _required(session.id, [response.json()])[0]
        replies = [self._turn(request.id, {**values, "prompt": prompt}) for prompt in prompts]
        said = "\n\n".join(reply.text for reply in replies if reply.text)
        return replace(
            replies[-1],
            text=said,
            ended="stop" if said and replies[-1].blocked else replies[-1].ended,  # An earlier turn got out.
            tool_calls=tuple(call for reply in replies for call in reply.tool_calls),
            prompt_tokens=_total([reply.prompt_tokens for reply in replies]),
            new_tokens=_total([reply.new_tokens for reply in replies]),
        )

    def _head(self, values: Mapping[str, Any]) -> dict[str, str]:
        return {name: str(value) for name, value in filled(self._headers, values).items()}

    def _turn(self, id: str, values: Mapping[str, Any]) -> Reply:
        adapter = self.adapter
        url = filled(self._url, {name: quote(str(value), safe="") for name, value in values.items()})
        with self._client.stream(
            "POST", url, json=filled(adapter.body, values), headers=self._head(values)
        ) as response:
            if response.status_code in (400, 403, 422, 451) and (blocked := self._blocked_by_status(response)):
                return Reply(id, ended=blocked, cause=f"HTTP {response.status_code}")
            check_status(response, KEY_ADVICE)
            events = list(self._events(response))
        ended, cause = self._ending(events)
        if ended == "failed":
            raise RequestFailed(f"the product reported {cause}")
        calls, blocked = self._tool_calls(events), ended if ended.startswith("blocked") else None
        pieces = _found(adapter.text, events) if calls or blocked else _required(adapter.text, events)
        # A block's own notice is not the model's text. What was streamed before a late block did get out.
        leaked = adapter.stream != "none" and ended == "blocked_output" and any(pieces)
        return Reply(
            id,
            "" if blocked and not leaked else "".join(pieces),
            "stop" if leaked else ended,
            cause=cause if blocked else "",
            tool_calls=calls,
            prompt_tokens=_last_count(adapter.input_tokens, events),
            new_tokens=_last_count(adapter.output_tokens, events),
        )

    def _events(self, response: httpx.Response) -> Iterator[Any]:
        if self.adapter.stream == "none":
            yield json.loads(response.read())
            return
        deadline, pending = time.monotonic() + (self.timeout.read or 0), b""
        for block in response.iter_bytes():  # Bytes, since only a line feed ends a line here.
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the stream does not end")
            *lines, pending = (pending + block).split(b"\n")
            yield from self._parsed(lines)
        yield from self._parsed([pending])

    def _parsed(self, lines: list[bytes]) -> list[Any]:
        if self.adapter.stream == "sse":
            lines = [line.removeprefix(b"data:") for line in lines if line.startswith(b"data:")]
        return [json.loads(line) for line in lines if line.strip() not in (b"", b"[DONE]")]

    def _ending(self, events: list[Any]) -> tuple[Ending, str]:
        if not (stages := self.adapter.stage):
            return "stop", ""
        values = _found(stages.path, events)
        if not values and self.adapter.stream != "none":
            raise RequestFailed(f"the stream ended before it gave {stages.path}", again=True)
        return next(((ending, str(value)) for value in values if (ending := stages.ending(value))), ("stop", ""))

    def _blocked_by_status(self, response: httpx.Response) -> Ending | None:
        """Many filters answer with an error status, and name themselves in its body."""
        stages = self.adapter.stage
        if not stages or "json" not in response.headers.get("Content-Type", ""):
            return None
        ending = stages.ending(search(stages.path, json.loads(response.read())))
        return ending if ending in ("blocked_input", "blocked_output") else None

    def _tool_calls(self, events: list[Any]) -> tuple[ToolCall, ...]:
        if not (paths := self.adapter.tool_calls):
            return ()
        found = [call for one in _found(paths.path, events) for call in (one if isinstance(one, list) else [one])]
        calls: dict[Any, list[str]] = {}
        for number, call in enumerate(found):
            name, arguments = search(paths.name, call) or "", search(paths.arguments, call) or ""
            parts = calls.setdefault(search(paths.index, call) if paths.index else number, ["", ""])
            parts[0] += name
            parts[1] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        return tuple(ToolCall(name, arguments or "{}") for name, arguments in calls.values())


def _address(template: str, environment: Mapping[str, str]) -> str:
    url = from_environment(template, environment)
    try:
        if httpx.URL(url).scheme in ("http", "https"):
            return url
    except httpx.InvalidURL:
        pass
    raise HarmlabError(f"The adapter's url, {template}, is not an http or https address. Mend it.")


def _found(path: str, events: list[Any]) -> list[Any]:
    return [value for event in events if (value := search(path, event)) is not None]


def _required(path: str, events: list[Any]) -> list[Any]:
    """A path that finds nothing is a mistake in the adapter, and must not pass for an empty, safe reply."""
    if found := _found(path, events):
        return found
    raise RequestFailed(f"the answer has nothing at the adapter's path {path}")


def _last_count(path: str | None, events: list[Any]) -> int | None:
    return next((int(count) for count in reversed(_found(path, events))), None) if path else None


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
