"""HTTP with a deadline on the whole answer.

httpx's own timeouts start anew with every byte, and a thread that waits on a socket cannot be stopped. So requests
run as asyncio tasks, which can be cancelled, on a thread of their own, since a notebook already has an event loop.
"""

import asyncio
import json
import os
import threading
from collections.abc import Callable, Collection, Coroutine, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import httpx

from harmlab.errors import HarmlabError
from harmlab.records import FaultKind
from harmlab.targets.keys import without_keys

T = TypeVar("T")
Until = Callable[[str], bool]
"""Is shown each line of an answer as it arrives, and says whether to hang up."""

MAX_ANSWER_BYTES = 32_000_000
CONNECT_SECONDS = 10
_starting = threading.Lock()


class RequestFailed(Exception):
    """One try went wrong. `wait` is the seconds that the server asked us to leave before the next."""

    def __init__(self, kind: FaultKind, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.kind, self.cause, self.wait = kind, cause, wait


@dataclass(frozen=True)
class Answer:
    """A response, as far as it was read. It leaves out the reason phrase, which is the server's free text."""

    status: int
    headers: httpx.Headers = field(repr=False)
    text: str = field(repr=False)

    def json(self) -> Any:
        return parse_json(self.text)


class Connection:
    """Any of the `keys` that a server echoes is taken out of its answer, so that none can be stored."""

    def __init__(self, timeout: float, keys: Collection[str] = (), follow_redirects: bool = False) -> None:
        self.timeout, self.keys = timeout, keys
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
            follow_redirects=follow_redirects,
        )

    async def get(self, url: str, headers: Mapping[str, str]) -> Answer:
        return await self._ask("GET", url, httpx.Headers(headers), None, None)

    async def post(self, url: str, headers: Mapping[str, str], body: Any, until: Until | None = None) -> Answer:
        all_headers = httpx.Headers({"Content-Type": "application/json"})
        all_headers.update(headers)
        return await self._ask("POST", url, all_headers, json.dumps(body), until)

    async def _ask(
        self, method: str, url: str, headers: httpx.Headers, content: str | None, until: Until | None
    ) -> Answer:
        try:
            request = self._client.build_request(method, url, headers=headers, content=content)
            return await asyncio.wait_for(self._read(request, until), self.timeout)
        except httpx.ConnectTimeout:
            raise RequestFailed("timeout", f"timeout after {CONNECT_SECONDS} s, with no connection") from None
        except asyncio.TimeoutError:
            raise RequestFailed("timeout", f"timeout after {self.timeout:g} s") from None
        except (httpx.RequestError, httpx.InvalidURL, OSError) as error:
            raise RequestFailed("connection", f"connection failed ({type(error).__name__})") from None

    async def _read(self, request: httpx.Request, until: Until | None) -> Answer:
        response, body = await self._client.send(request, stream=True), bytearray()
        shown = 0
        try:
            async for block in response.aiter_bytes():
                body += block
                if len(body) > MAX_ANSWER_BYTES:
                    raise RequestFailed("unreadable", f"the answer is over {MAX_ANSWER_BYTES // 10**6} MB")
                if until and b"\n" in block:
                    *lines, unfinished = body[shown:].split(b"\n")
                    shown = len(body) - len(unfinished)
                    if any(until(line.decode("utf-8-sig", "replace")) for line in lines):
                        break
        finally:
            await response.aclose()
        text = without_keys(body.decode("utf-8-sig", "replace"), self.keys)
        return Answer(response.status_code, response.headers, text)


def parse_json(text: str) -> Any:
    """Raises ValueError for all that it cannot read."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def http_url(address: str, described: str) -> httpx.URL:
    """The error names the address as `described`, since the address itself may hold a key."""
    try:
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise HarmlabError(f"{described} is not an http or https address. Mend it.")


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run in the background. Cancelling the future closes its connection."""
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


def finish(work: Coroutine[Any, Any, T]) -> T:
    future = start(work)
    try:
        return future.result()
    finally:
        future.cancel()


@cache
def _loop(process_id: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork has no threads. As a daemon, it never keeps a stopped program alive."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="harmlab-http", daemon=True).start()
    return loop
