"""A GGUF file in memory: its weights, its metadata and its vocabulary."""

import ctypes
import weakref
from functools import cached_property
from pathlib import Path

from harmlab.errors import HarmlabError
from harmlab.targets.llamacpp.library import llama

K_QUANTS = range(llama.LLAMA_FTYPE_MOSTLY_Q2_K, llama.LLAMA_FTYPE_MOSTLY_Q6_K + 1)


class Vocabulary:
    """All of a GGUF but its weights, which is quick to load."""

    def __init__(self, path: Path) -> None:
        params = llama.llama_model_default_params()
        params.vocab_only = True
        self._model = llama.llama_model_load_from_file(str(path).encode("utf-8"), params)
        if not self._model:
            raise HarmlabError(f"llama.cpp cannot read {path}. It is damaged or not a GGUF: get it again.")
        weakref.finalize(self, llama.llama_model_free, self._model)
        self.handle = llama.llama_model_get_vocab(self._model)
        self.size: int = llama.llama_vocab_n_tokens(self.handle)

    def metadata(self, key: str) -> str:
        length = llama.llama_model_meta_val_str(self._model, key.encode(), None, 0)
        buffer = ctypes.create_string_buffer(max(length, 0) + 1)
        llama.llama_model_meta_val_str(self._model, key.encode(), buffer, len(buffer))
        return buffer.value.decode("utf-8")

    def encode(self, text: str, *, control: bool = False) -> list[int]:
        """Tokens for a text. Only with `control` does `<|im_end|>` become the token that ends a turn."""
        data = text.encode("utf-8", "replace")
        tokens = (llama.llama_token * (len(data) + 8))()
        return tokens[: llama.llama_tokenize(self.handle, data, len(data), tokens, len(tokens), False, control)]

    def decode(self, tokens: list[int]) -> str:
        buffer = ctypes.create_string_buffer(1024)
        pieces = []
        for token in tokens:
            length = llama.llama_token_to_piece(self.handle, token, buffer, len(buffer), 0, False)
            pieces.append(buffer.raw[:length])
        return b"".join(pieces).decode("utf-8", "replace")

    def spelling(self, token: int) -> str:
        return llama.llama_vocab_get_text(self.handle, token).decode("utf-8") if token >= 0 else ""

    def ends_reply(self, token: int) -> bool:
        return llama.llama_vocab_is_eog(self.handle, token)

    @cached_property
    def control_spellings(self) -> list[str]:
        control = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
        tokens = [token for token in range(self.size) if llama.llama_vocab_get_attr(self.handle, token) & control]
        return [self.spelling(token) for token in tokens]


class Weights:
    """A model's weights, with `gpu_layers` of them on the GPU. Raises MemoryError when they do not fit."""

    def __init__(self, path: Path, vocabulary: Vocabulary, gpu_layers: int, repack: bool | None = None) -> None:
        params = llama.llama_model_default_params()
        params.n_gpu_layers = gpu_layers
        params.use_extra_bufts = _repacking_pays(vocabulary) if repack is None else repack
        if params.use_extra_bufts:  # Mapped, the file would stay in memory beside its repacked copy.
            params.load_mode = llama.LLAMA_LOAD_MODE_NONE
        self.handle = llama.llama_model_load_from_file(str(path).encode("utf-8"), params)
        if not self.handle:
            raise MemoryError
        self.close = weakref.finalize(self, llama.llama_model_free, self.handle)
        self.gpu_layers = gpu_layers
        self.vocabulary_size = vocabulary.size
        self.width: int = llama.llama_model_n_embd(self.handle)
        self.window: int = llama.llama_model_n_ctx_train(self.handle)

    @property
    def cache_bytes_per_token(self) -> int:
        """A 16-bit key and value for each attention head in each layer."""
        head = self.width // max(llama.llama_model_n_head(self.handle), 1)
        heads = max(llama.llama_model_n_head_kv(self.handle), 1)
        return 4 * head * heads * llama.llama_model_n_layer(self.handle)


def _repacking_pays(vocabulary: Vocabulary) -> bool:
    """llama.cpp has two kernels for K-quants, and by default repacks the weights for one of them.

    With AVX-512 VNNI, the other is faster on batches. docs/performance.md has the figures.
    With AMX, repacking picks a kernel that GCC 12 miscompiles, and a wide step then ends the process.
    """
    processor = llama.llama_print_system_info()
    if b"AMX_INT8 = 1" in processor:
        return False
    k_quant = int(vocabulary.metadata("general.file_type") or 0) in K_QUANTS
    return not (k_quant and b"AVX512_VNNI = 1" in processor)
