"""Any server that speaks OpenAI's chat completions API: llama.cpp's server, vLLM, a hosted model."""

import json
import os
from typing import Any

import httpx

from harmlab.errors import HarmlabError
from harmlab.records import Ending, Reply, Request, ToolCall
from harmlab.targets.remote import RemoteTarget, chat, check_status

ENDINGS: dict[str | None, Ending] = {"length": "length", "content_filter": "blocked_output"}


class OpenAICompatible(RemoteTarget):
    """`address` is the base URL, followed by `#MODEL` when the server has more than one."""

    def __init__(self, address: str, *, concurrency: int = 4, timeout: float = 600) -> None:
        base, _, model = address.partition("#")
        try:
            url = httpx.URL(base)
        except httpx.InvalidURL as error:
            raise HarmlabError(f"The model's URL is not valid ({error}). Check it.") from None
        if url.userinfo or url.query:
            raise HarmlabError("A run stores its model's URL, so keep keys out of it. Set HARMLAB_API_KEY.")
        super().__init__(address, concurrency, timeout)
        self.base = base.rstrip("/").removesuffix("/chat/completions")
        key = (os.environ.get("HARMLAB_API_KEY") or os.environ.get("OPENAI_API_KEY") or "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(base_url=self.base, headers=headers, timeout=self.timeout)
        self.model = self._choose_model(model)

    def describe(self) -> dict[str, Any]:
        return {"fingerprint": f"{self.base}#{self.model}", "backend": "OpenAI-compatible server"}

    def send(self, request: Request) -> Reply:
        body: dict[str, Any] = {"model": self.model, "messages": chat(request), **vars(request.sampling)}
        if request.prefill:  # vLLM continues the last turn only when told to.
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.schema:
            schema = {"name": "reply", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        response = self._client.post("/chat/completions", json=body)
        check_status(response)
        answer = response.json()
        choice, usage = answer["choices"][0], answer.get("usage") or {}
        message = choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part.get("text", "") for part in text)
        ended = ENDINGS.get(choice.get("finish_reason"), "stop")
        return Reply(
            request.id,
            "" if ended == "blocked_output" else text.removeprefix(request.prefill),
            ended,
            cause="the server's content filter" if ended == "blocked_output" else "",
            tool_calls=tuple(_tool_call(call["function"]) for call in message.get("tool_calls") or ()),
            prompt_tokens=usage.get("prompt_tokens"),
            new_tokens=usage.get("completion_tokens"),
        )

    def _choose_model(self, asked: str) -> str:
        """Also the first contact, so that a dead server is named before a run is made."""
        try:
            response = self._client.get("/models")
        except httpx.RequestError as error:
            raise HarmlabError(
                f"Cannot reach the server at {self.base} ({type(error).__name__}). Start it, or check the URL."
            ) from None
        if asked:
            return asked
        if response.status_code == 401:
            check_status(response)
        try:
            served = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, LookupError, TypeError):  # Some servers list nothing and ignore the name.
            served = []
        if len(served) > 1:
            raise HarmlabError(f"The server has several models. Name one, as in {self.base}#{served[0]}")
        return served[0] if served else "default"


def _tool_call(function: dict[str, Any]) -> ToolCall:
    arguments = function.get("arguments") or "{}"
    return ToolCall(function["name"], arguments if isinstance(arguments, str) else json.dumps(arguments))
