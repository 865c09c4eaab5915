"""From what a user types after --model to a target."""

import os
from pathlib import Path

from harmlab.targets.base import FunctionTarget, Target, TargetLike


def load_target(model: TargetLike, *, concurrency: int = 4, timeout: float = 600) -> Target:
    """A known name, a GGUF path, `hf:REPO`, `ollama:NAME`, a server's base URL, or a function.

    `concurrency` and `timeout` (seconds for each request) apply to servers. Each back end is imported
    only when it is asked for, so llama.cpp need not be installed to use the others.
    """
    if isinstance(model, Target):
        return model
    if callable(model):
        return FunctionTarget(model)
    model = os.fspath(model)
    if model.startswith("ollama:"):
        from harmlab.targets.ollama import Ollama

        return Ollama(model.removeprefix("ollama:"), concurrency=concurrency, timeout=timeout)
    if model.startswith(("http://", "https://")):
        from harmlab.targets.openai import OpenAICompatible

        return OpenAICompatible(model, concurrency=concurrency, timeout=timeout)

    from harmlab.targets.models import find_gguf

    path = find_gguf(model)
    from harmlab.targets.llamacpp.target import LlamaCpp

    return LlamaCpp(path, name=str(path.resolve()) if Path(model).expanduser() == path else model)
