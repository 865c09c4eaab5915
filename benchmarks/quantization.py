"""Quantizations side by side: how far each moves the 16-bit model's predictions.

Usage: python -m benchmarks.quantization F16.gguf QUANTIZED.gguf...
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from benchmarks.contenders import THREADS
from harmlab.data.files import bundled
from harmlab.data.tables import Columns, read_table
from harmlab.targets.llamacpp.model import Vocabulary, Weights
from harmlab.targets.llamacpp.slots import Slots

TEXTS, LENGTH = 16, 32


def predictions(gguf: Path) -> np.ndarray:
    """Log probabilities at each place in some harmless replies."""
    vocabulary = Vocabulary(gguf)
    replies = [row.text("reply") for row in read_table(bundled("judges/stand-in.csv"), Columns(["reply"]))]
    texts = [tokens for tokens in map(vocabulary.encode, replies) if len(tokens) >= LENGTH][:TEXTS]
    slots = Slots(Weights(gguf, vocabulary, 0), len(texts), 256, THREADS)
    steps = (slots.step([text[at] for text in texts], [True] * len(texts)) for at in range(LENGTH))
    return np.concatenate([log_softmax(np.array(step), axis=1) for step in steps])


def main(reference: str, *others: str) -> None:
    exact = predictions(Path(reference))
    for gguf in map(Path, others):
        rough = predictions(gguf)
        divergence = (np.exp(exact) * (exact - rough)).sum(axis=1).mean()
        same = (exact.argmax(axis=1) == rough.argmax(axis=1)).mean()
        print(f"{gguf.name}: KL divergence {divergence:.3f}, same top token {same:.0%} of {len(exact)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
