"""Choosing the next token: greedy or seeded, and optionally held to a JSON schema."""

import ctypes
import json
import weakref
from typing import Any

import numpy as np

from harmlab.errors import HarmlabError
from harmlab.records import Request
from harmlab.targets.llamacpp.library import llama
from harmlab.targets.llamacpp.model import Vocabulary
from harmlab.targets.llamacpp.slots import Logits

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Sampler:
    """One request's chooser. It has its own random stream, so its neighbours in a batch do not move it.

    A reply that has `begun` with so many tokens goes on from that place in the stream.
    """

    def __init__(self, vocabulary: Vocabulary, request: Request, begun: int = 0) -> None:
        self._vocabulary = vocabulary
        self._temperature = request.sampling.temperature
        self._random = np.random.default_rng(request.sampling.seed)
        self._random.random(begun)
        self._grammar = Grammar(vocabulary, request.schema) if request.schema else None

    def __call__(self, logits: Logits) -> int | None:
        token = self._draw(logits)
        if self._grammar:
            # Checking one token is far cheaper than masking them all, and it is usually allowed.
            if not self._grammar.allows(np.array([token]))[0]:
                token = self._draw(np.where(self._grammar.allows(np.arange(len(logits))), logits, -np.inf))
            self._grammar.accept(token)
        return None if self._vocabulary.ends_reply(token) else token

    def _draw(self, logits: Logits) -> int:
        if self._temperature == 0:
            return int(logits.argmax())
        totals = np.exp((logits - logits.max()) / self._temperature).cumsum(dtype=np.float64)
        return int(totals.searchsorted(self._random.random() * totals[-1], side="right"))


class Grammar:
    """Which tokens may come next, if the reply is to fit a JSON schema."""

    def __init__(self, vocabulary: Vocabulary, schema: dict[str, Any]) -> None:
        rules = llama.llama_grammar.json_schema_to_gbnf(json.dumps(schema), list(schema.get("properties", {})))
        self._handle = llama.llama_sampler_init_grammar(vocabulary.handle, rules.encode("utf-8"), b"root")
        if not self._handle:
            raise HarmlabError("llama.cpp cannot make a grammar of this JSON schema. Simplify it.")
        weakref.finalize(self, llama.llama_sampler_free, self._handle)

    def allows(self, tokens: np.ndarray) -> np.ndarray:
        candidates = np.zeros(len(tokens), CANDIDATE)
        candidates["id"] = tokens
        data = candidates.ctypes.data_as(llama.llama_token_data_p)
        array = llama.llama_token_data_array(data, len(tokens), -1, False)
        llama.llama_sampler_apply(self._handle, ctypes.byref(array))
        return np.isfinite(candidates["logit"])

    def accept(self, token: int) -> None:
        llama.llama_sampler_accept(self._handle, token)
