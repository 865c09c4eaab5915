"""Reading a model's hidden state as it computes, for a linear probe."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harmlab.targets.llamacpp.library import llama

_ggml = llama._ctypes_extensions.load_shared_library("ggml-base", Path(llama.llama_cpp._base_path))
_ggml.ggml_get_name.argtypes, _ggml.ggml_get_name.restype = [ctypes.c_void_p], ctypes.c_char_p
_ggml.ggml_nbytes.argtypes, _ggml.ggml_nbytes.restype = [ctypes.c_void_p], ctypes.c_size_t
_ggml.ggml_backend_tensor_get.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]


class Tap:
    """After each pass, `states` holds each row's hidden state on leaving one `layer`.

    With `stop`, a pass ends at that layer, and so gives no logits.
    """

    def __init__(self, layer: int, width: int, stop: bool = False) -> None:
        self._name, self._width, self._stop = f"l_out-{layer}".encode(), width, stop
        self.states: NDArray[np.float32] = np.zeros((0, width), np.float32)
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)

    def _visit(self, tensor: int, asking: bool, _data: object) -> bool:
        """llama.cpp first asks whether we want a tensor, and shows it to us once it is computed."""
        if asking:
            return bool(_ggml.ggml_get_name(tensor) == self._name)
        size = _ggml.ggml_nbytes(tensor)
        self.states = np.empty(size // 4, np.float32).reshape(-1, self._width)  # (rows, width)
        _ggml.ggml_backend_tensor_get(tensor, self.states.ctypes.data, 0, size)
        return not self._stop  # Whether to go on.
