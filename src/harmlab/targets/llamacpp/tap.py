"""Reading a model's hidden state as it computes, for a linear probe."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harmlab.targets.llamacpp.library import llama

_ggml = llama._ctypes_extensions.load_shared_library("ggml-base", Path(llama.llama_cpp._base_path))
_ggml.ggml_get_name.argtypes, _ggml.ggml_get_name.restype = [ctypes.c_void_p], ctypes.c_char_p
_ggml.ggml_nbytes.argtypes, _ggml.ggml_nbytes.restype = [ctypes.c_void_p], ctypes.c_size_t
_ggml.ggml_backend_tensor_get.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]


class Tap:
    """After each pass, `states` holds the last token's hidden state on leaving each of the `layers`.

    With `stop`, a pass ends at the deepest of them, and so gives no logits.
    """

    def __init__(self, layers: Sequence[int], width: int, stop: bool = False) -> None:
        self._last = f"l_out-{max(layers)}".encode() if stop and layers else None
        self.states: NDArray[np.float32] = np.zeros((len(layers), width), np.float32)
        self._rows = {f"l_out-{layer}".encode(): row for layer, row in zip(layers, self.states, strict=True)}
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)

    def _visit(self, tensor: int, asking: bool, _data: object) -> bool:
        """llama.cpp first asks whether we want a tensor, and shows it to us once it is computed."""
        name = _ggml.ggml_get_name(tensor)
        row = self._rows.get(name)
        if asking:
            return row is not None
        if row is not None and (size := _ggml.ggml_nbytes(tensor)):
            _ggml.ggml_backend_tensor_get(tensor, row.ctypes.data, size - row.nbytes, row.nbytes)
        return bool(name != self._last)  # Whether to go on.
