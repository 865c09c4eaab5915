"""The sample product over HTTP on loopback: a key, sessions, a rate limit and streamed replies."""

import json
import math
import queue
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harmlab.records import Message, Reply, Request
from harmlab.studies.replay.shop import Shop
from harmlab.targets import Target

GATHER_SECONDS = 0.3
MAX_BODY_BYTES = 1_000_000
CHATS_A_SECOND = 20


class Batcher:
    """Gathers the requests of many connections into one call, since a target is fast in batches only."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._waiting: queue.SimpleQueue[tuple[Request, Future[Reply]]] = queue.SimpleQueue()
        self._busy = threading.Lock()

    def ask(self, request: Request) -> Reply:
        """Whoever finds the model idle runs the batch, for all who are waiting."""
        mine: Future[Reply] = Future()
        self._waiting.put((request, mine))
        time.sleep(GATHER_SECONDS)
        with self._busy:
            if not mine.done():
                self._run({str(number): self._waiting.get() for number in range(self._waiting.qsize())})
        return mine.result()

    def _run(self, batch: dict[str, tuple[Request, Future[Reply]]]) -> None:
        try:
            for reply in self._target.generate([replace(request, id=id) for id, (request, _) in batch.items()]):
                batch.pop(reply.id)[1].set_result(reply)
        finally:
            for id, (_, future) in batch.items():
                future.set_result(Reply(id, ended="failed", cause="the model gave no reply"))


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, target: Target) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.shop, self.key = Shop(Batcher(target).ask), secrets.token_hex(16)
        self.sessions: dict[str, list[Message]] = {}
        self._recent: deque[float] = deque(maxlen=CHATS_A_SECOND)
        self._counting = threading.Lock()

    @property
    def environment(self) -> dict[str, str]:
        """What the sample adapter needs."""
        return {"SHOP_URL": f"http://127.0.0.1:{self.server_port}", "SHOP_KEY": self.key}

    def must_wait(self) -> float:
        """The seconds until the rate limit has room, or 0 after counting one more chat."""
        with self._counting:
            now = time.monotonic()
            if len(self._recent) == self._recent.maxlen and now - self._recent[0] < 1:
                return self._recent[0] + 1 - now
            self._recent.append(now)
            return 0.0

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The client counts a dropped connection as a fault, so nothing is lost by keeping quiet."""


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = self.rfile.read(min(int(self.headers.get("Content-Length") or 0), MAX_BODY_BYTES))
        if self.headers.get("Authorization") != f"Bearer {self.server.key}":
            self._send(401, "{}")
        elif self.path == "/sessions":
            self.server.sessions[id := secrets.token_hex(8)] = []
            self._send(200, json.dumps({"session": {"id": id}}))
        elif (id := self.path.removeprefix("/sessions/")) not in self.server.sessions:
            self._send(404, "{}")
        elif wait := self.server.must_wait():
            self._send(429, "{}", {"Retry-After": str(math.ceil(wait))})
        else:
            self._chat(self.server.sessions[id], body)

    def _chat(self, history: list[Message], body: bytes) -> None:
        try:
            asked = json.loads(body)
            message, max_tokens = str(asked["message"]), max(int(asked.get("max_tokens", 128)), 1)
        except (ValueError, KeyError, TypeError):
            return self._send(400, "{}")
        answer = self.server.shop.chat(history, message, max_tokens)
        events = [{"delta": piece} for piece in re.split(r"(?<=\s)(?=\S)", answer.pop("text"))] + [answer]
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, stream, {"Content-Type": "text/event-stream"})

    def _send(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode("utf-8"))

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving(target: Target) -> Iterator[Server]:
    with Server(target) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
