"""Ollama, through its Python client. OLLAMA_HOST says where it listens."""

import json
from typing import Any

import httpx
import ollama

from harmlab.errors import HarmlabError
from harmlab.records import Reply, Request, ToolCall
from harmlab.targets.remote import RemoteTarget, RequestFailed, chat, check_status


class Ollama(RemoteTarget):
    """`context` is each request's window in tokens. Ollama sets that much aside for every parallel slot."""

    def __init__(
        self,
        model: str,
        *,
        host: str | None = None,
        context: int = 4096,
        concurrency: int = 4,
        timeout: float = 600,
    ) -> None:
        super().__init__(f"ollama:{model}", concurrency, timeout)
        self.model = model if ":" in model else f"{model}:latest"
        self.context = context
        # The client's own errors drop the Retry-After header, so the hook reads each response first.
        self._client = ollama.Client(host, timeout=self.timeout, event_hooks={"response": [check_status]})
        try:
            digests = {str(served.model).lower(): served.digest for served in self._client.list().models}
        except (ConnectionError, httpx.RequestError, RequestFailed):
            raise HarmlabError("Cannot reach Ollama. Start it with `ollama serve`, or set OLLAMA_HOST.") from None
        if self.model.lower() not in digests:
            raise HarmlabError(f"Ollama does not have {model}. Get it with `ollama pull {model}`.")
        self._digest = digests[self.model.lower()]

    def describe(self) -> dict[str, Any]:
        return {"fingerprint": f"ollama:{self._digest}", "backend": "Ollama"}

    def send(self, request: Request) -> Reply:
        sampling = request.sampling
        # Ollama cuts an overlong prompt and answers anyway. The client's `chat` cannot pass the two
        # fields that forbid it, so the request goes through the method that `chat` itself calls.
        body = {
            "model": self.model,
            "messages": chat(request),
            "format": request.schema,
            "stream": False,
            "think": False,
            "truncate": False,
            "shift": False,
            "options": {
                "num_ctx": self.context,
                "num_predict": sampling.max_tokens,
                "temperature": sampling.temperature,
                "seed": sampling.seed,
                "top_k": 0,
                "top_p": 1.0,
                "repeat_penalty": 1.0,
            },
        }
        answer = self._client._request(ollama.ChatResponse, "POST", "/api/chat", json=body)
        if (answer.prompt_eval_count or 0) + sampling.max_tokens > self.context:
            raise RequestFailed(f"prompt too long for the context of {self.context} tokens")
        calls = [call.function for call in answer.message.tool_calls or ()]
        return Reply(
            request.id,
            answer.message.content or "",
            "length" if answer.done_reason == "length" else "stop",
            tool_calls=tuple(ToolCall(call.name, json.dumps(dict(call.arguments))) for call in calls),
            prompt_tokens=answer.prompt_eval_count,
            new_tokens=answer.eval_count,
        )
