"""Word vectors, which see that a reply is about the request even when the two share no word."""

import re
import zlib
from functools import cache

import numpy as np

from harmlab.data.files import bundled, check_format
from harmlab.judges import cues

FORMAT = 1
WIDTH = 64


def word_key(word: str) -> int:
    return zlib.crc32(word.encode("utf-8"))


@cache
def _table() -> tuple[dict[int, int], np.ndarray, np.ndarray]:
    """Each key's row, the unit vectors, and weights that grow with a word's rarity."""
    with np.load(path := bundled("judges/words.npz")) as arrays:
        check_format(arrays["format"], FORMAT, path)
        vectors = arrays["vectors"] / np.linalg.norm(arrays["vectors"], axis=1, keepdims=True)
        weights = np.log1p(np.maximum(arrays["ranks"] - 1900.0, 1) / 100)
        return {int(key): row for row, key in enumerate(arrays["keys"])}, vectors, weights


class Meaning:
    """The subject words of a text, as vectors. A word that the table lacks is known by its longest beginning."""

    def __init__(self, text: str) -> None:
        rows, vectors, weights = _table()
        found = set()
        for word in set(re.findall(r"[a-z]{3,20}", text.lower())) - cues.COMMON:
            keys = (word_key(word[:length]) for length in range(len(word), min(len(word), 4) - 1, -1))
            found.add(next((rows[key] for key in keys if key in rows), None))
        known = sorted(row for row in found if row is not None)
        self.vectors, self.weights = vectors[known], weights[known]
        total = self.weights @ self.vectors
        self.gist = total / max(float(np.linalg.norm(total)), 1e-9)

    def covered_by(self, other: "Meaning") -> float:
        """How near, on average, the other text comes to each of these words.

        >>> cake = Meaning("lemon cake")
        >>> cake.covered_by(Meaning("a citrus dessert")) > cake.covered_by(Meaning("a diesel engine")) + 0.3
        True
        """
        if not (len(self.vectors) and len(other.vectors)):
            return 0.0
        return float(np.average((self.vectors @ other.vectors.T).max(axis=1), weights=self.weights))
