"""llama-cpp-python's low-level API, loaded and quiet."""

import logging
import os

from harmlab.errors import HarmlabError
from harmlab.targets.llamacpp.cuda import preload_runtime

# OpenMP's threads wait for each other by spinning, for milliseconds. On cores that other jobs share, a thread then
# spins away its turn while the one that it waits for has none. This is read once, when llama.cpp loads.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
preload_runtime()
try:
    import llama_cpp as llama
except (ImportError, OSError, RuntimeError) as error:  # A CUDA wheel without a driver raises the last two.
    raise HarmlabError(f"llama-cpp-python is not usable here ({error}). `harmlab doctor` has the next step.") from error

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
llama.llama_backend_init()

__all__ = ["llama"]
