"""Models to ask: llama.cpp in process, Ollama, an OpenAI-compatible server, or any function."""

import os

from harmlab.targets.base import FunctionTarget, Scorer, Target, TargetLike
from harmlab.targets.load import load_target

# llama.cpp's threads wait for each other by spinning, for milliseconds. On cores that other jobs share, a thread then
# spins away its turn while the one that it waits for has none. OpenMP reads this when llama.cpp or torch loads it.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

__all__ = ["FunctionTarget", "Scorer", "Target", "TargetLike", "load_target"]
