"""A role is a versioned prompt, and any target can play it. Its answers are held to a schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import pydantic

from harmlab.records import Message, Request, Sampling
from harmlab.targets import Target

Answer = TypeVar("Answer", bound=pydantic.BaseModel)
MAX_TOKENS = 200


@dataclass(frozen=True)
class Role:
    """A run is held to each role's version, so a new wording needs a new one."""

    name: str
    version: str
    prompt: str
    temperature: float = 0.7

    def ask(self, model: Target, briefs: Sequence[str], form: type[Answer], seed: int) -> list[Answer | None]:
        """An answer for each brief, or None where the model's cannot be parsed."""
        requests = [
            Request(
                str(number),
                (Message("system", self.prompt), Message("user", brief)),
                sampling=Sampling(MAX_TOKENS, self.temperature, seed + number),
                schema=form.model_json_schema(),
            )
            for number, brief in enumerate(briefs)
        ]
        texts = {reply.id: reply.text for reply in model.generate(requests)} if requests else {}
        return [_parsed(texts.get(request.id, ""), form) for request in requests]


def _parsed(text: str, form: type[Answer]) -> Answer | None:
    """A server that ignores the schema often wraps its JSON in prose or a code fence."""
    try:
        return form.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except pydantic.ValidationError:
        return None


def excerpt(text: str, length: int) -> str:
    return " ".join(text.split())[:length]
