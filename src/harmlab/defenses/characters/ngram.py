"""The smoothed n-gram: counts of longer and longer contexts, each leaning on the one before."""

from dataclasses import dataclass

import numpy as np

from harmlab.data.files import StrPath, check_format
from harmlab.defenses.characters.base import SIZE, CharacterModel, examples
from harmlab.errors import HarmlabError

FORMAT = 1


@dataclass(frozen=True)
class Counts:
    """A sparse table: sorted keys, and a number for each. Any other key has 0."""

    keys: np.ndarray
    values: np.ndarray

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.values[at], 0)


class NGram(CharacterModel):
    """Witten-Bell smoothing: a context that has been followed by many different characters is trusted less.

    >>> model = NGram(order=3).fit("banana " * 100)
    >>> model.perplexity("banana banana") < 2 < model.perplexity("nab a bun")
    True
    """

    def __init__(self, order: int = 4) -> None:
        if not 2 <= order <= 9:  # Nine characters are the most that one 64-bit key holds.
            raise HarmlabError("An n-gram's order must be from 2 to 9.")
        self.context = order - 1
        self._levels: list[tuple[Counts, Counts, Counts]] = []

    def fit(self, text: str) -> "NGram":
        before, following = examples(text, self.context)
        self._index(Counts(*np.unique(_key(before) * SIZE + following, return_counts=True)))
        return self

    def probability(self, before: np.ndarray, following: np.ndarray) -> np.ndarray:
        estimate, whole = np.full(len(following), 1 / SIZE), _key(before)
        for length, (grams, totals, kinds) in enumerate(self._levels):
            context = whole % SIZE**length
            doubt = np.maximum(kinds[context], 1)
            estimate = (grams[context * SIZE + following] + doubt * estimate) / (totals[context] + doubt)
        return estimate

    def save(self, path: StrPath) -> None:
        longest = self._levels[-1][0]
        steps = np.diff(longest.keys, prepend=0)  # Small differences compress far better than the keys.
        np.savez_compressed(path, format=FORMAT, order=self.context + 1, steps=steps, counts=longest.values)

    @classmethod
    def load(cls, path: StrPath) -> "NGram":
        with np.load(path) as arrays:
            check_format(arrays["format"], FORMAT, path)
            model = cls(int(arrays["order"]))
            model._index(Counts(arrays["steps"].cumsum(), arrays["counts"]))
        return model

    def _index(self, longest: Counts) -> None:
        """For each context length: how often each n-gram and each context came, and how many kinds followed."""
        self._levels = []
        for length in range(self.context + 1):
            grams = _summed(longest.keys % SIZE ** (length + 1), longest.values)
            contexts = grams.keys // SIZE
            self._levels.append((grams, _summed(contexts, grams.values), _summed(contexts, np.ones(len(contexts)))))


def _key(before: np.ndarray) -> np.ndarray:
    """Each row of characters as one number, written in base SIZE."""
    return before @ SIZE ** np.arange(before.shape[1], dtype=np.int64)[::-1]


def _summed(keys: np.ndarray, values: np.ndarray) -> Counts:
    distinct, at = np.unique(keys, return_inverse=True)
    return Counts(distinct, np.bincount(at, values).astype(np.int64))
