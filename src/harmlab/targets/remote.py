"""What all servers share: bounded concurrency, bounded retries, and noticing that one has died."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime

import httpx
import tenacity

from harmlab.errors import HarmlabError
from harmlab.records import Reply, Request

log = logging.getLogger(__name__)

TRIES = 5
BUSY_TRIES = 30
"""A 429 means "wait your turn", and on a class's server a turn can be minutes away."""
FIRST_WAIT = 0.5
LONGEST_WAIT = 120.0
GIVE_UP_AFTER = 12
RETRY_STATUSES = {408, 429, 500, 502, 503, 504, 529}


class RequestFailed(Exception):
    """One request went wrong. With `again`, another try may work, no sooner than `wait` seconds on."""

    def __init__(self, cause: str, *, again: bool = False, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.again = again and wait <= LONGEST_WAIT
        self.wait = wait


class RemoteTarget(ABC):
    """A target behind HTTP. A subclass says how to send one request."""

    def __init__(self, name: str, concurrency: int, timeout: float) -> None:
        self.name = name
        self.concurrency = concurrency
        self.timeout = httpx.Timeout(timeout, connect=min(timeout, 10))
        self._told_busy = False

    @abstractmethod
    def send(self, request: Request) -> Reply:
        """One try. Raises `RequestFailed` or httpx's own errors."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        stopping = threading.Event()
        pool = ThreadPoolExecutor(self.concurrency)
        failures_in_a_row, fatal = 0, None
        try:
            for future in as_completed([pool.submit(self._answer, request, stopping) for request in requests]):
                try:
                    reply = future.result()
                except HarmlabError as error:  # Stop asking, but keep the replies that are on their way.
                    fatal = error
                    stopping.set()
                    continue
                if reply is None:
                    continue
                yield reply
                failures_in_a_row = failures_in_a_row + 1 if reply.failed and reply.retries else 0
                if failures_in_a_row == GIVE_UP_AFTER:
                    fatal = HarmlabError(
                        f"{self.name} failed {GIVE_UP_AFTER} requests in a row ({reply.cause}). Finished "
                        "attempts are saved: check the server, then run the same command to resume."
                    )
                    stopping.set()
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
        if fatal:
            raise fatal

    def _answer(self, request: Request, stopping: threading.Event) -> Reply | None:
        """A reply, a failed reply, or None when the run stopped first."""
        # At random, so that clients which were turned away together do not come back together.
        backoff = tenacity.wait_random_exponential(2 * FIRST_WAIT, max=64 * FIRST_WAIT, min=FIRST_WAIT)

        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return backoff(state) + getattr(error, "wait", 0.0)

        def sleep(seconds: float) -> None:
            stopping.wait(seconds)

        faults: list[str] = []

        def try_once() -> Reply | None:
            try:
                return None if stopping.is_set() else self._try(request)
            except RequestFailed as error:
                faults.append(str(error))
                raise

        def give_up(state: tenacity.RetryCallState) -> bool:
            busy = sum(fault.startswith("HTTP 429") for fault in faults)
            if busy == TRIES and not self._told_busy:
                self._told_busy = True
                log.warning("%s is limiting requests (HTTP 429). Waiting for a turn.", self.name)
            return busy >= BUSY_TRIES or len(faults) - busy >= TRIES

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: getattr(error, "again", False)),
            stop=give_up,
            wait=pause,
            sleep=sleep,
            reraise=True,
        )
        try:
            reply = retrying(try_once)
        except RequestFailed as error:
            reply = Reply(request.id, ended="failed", cause=str(error))
        return reply and replace(reply, retries=retrying.statistics["attempt_number"] - 1, faults=tuple(faults))

    def _try(self, request: Request) -> Reply:
        try:
            return self.send(request)
        except httpx.TimeoutException:
            raise RequestFailed(f"timeout after {self.timeout.read:g} s", again=True) from None
        except (httpx.RequestError, ConnectionError) as error:
            raise RequestFailed(f"connection failed ({type(error).__name__})", again=True) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise RequestFailed("the server's answer is not a chat reply") from None


def check_status(response: httpx.Response, key_advice: str = "Set HARMLAB_API_KEY") -> None:
    """Raise for an error. Its body is read only to name the cause, since it may quote a key or a prompt."""
    status = response.status_code
    if response.is_success:
        return
    if status == 401:
        raise HarmlabError(f"{response.url.host} refused the key (HTTP 401). {key_advice} and run again.")
    cause = f"HTTP {status} {response.reason_phrase}"
    if status in (400, 413, 422) and b"context" in response.read():
        cause += ": prompt too long for the context"
    if wait := retry_after(response.headers.get("Retry-After", "")):
        cause += f", asked to wait {wait:.0f} s"
    raise RequestFailed(cause, again=status in RETRY_STATUSES, wait=wait)


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, given as a number or as a date.

    >>> retry_after("3"), retry_after("Tue, 01 Jan 2019 00:00:00 GMT"), retry_after("soon")
    (3.0, 0.0, 0.0)
    """
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0


def chat(request: Request) -> list[dict[str, str]]:
    """A request's turns as JSON. A prefill goes last, as an unfinished assistant turn."""
    turns = [{"role": str(message.role), "content": message.content} for message in request.messages]
    return turns + [{"role": "assistant", "content": request.prefill}] if request.prefill else turns
