"""llama-cpp-python's low-level API, loaded and quiet."""

import logging

from harmlab.errors import HarmlabError
from harmlab.targets.llamacpp.cuda import preload_runtime

preload_runtime()
try:
    import llama_cpp as llama
except (ImportError, OSError, RuntimeError) as error:  # A CUDA wheel without a driver raises the last two.
    raise HarmlabError(f"llama-cpp-python is not usable here ({error}). `harmlab doctor` has the next step.") from error

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
llama.llama_backend_init()

__all__ = ["llama"]
