"""Models to ask: llama.cpp in process, Ollama, an OpenAI-compatible server, or any function."""

from harmlab.targets.base import FunctionTarget, Scorer, Target, TargetLike
from harmlab.targets.load import load_target

__all__ = ["FunctionTarget", "Scorer", "Target", "TargetLike", "load_target"]
