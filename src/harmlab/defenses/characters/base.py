"""What the three models share. Each has only to say how likely a character is, given those before it."""

import string
import unicodedata
from abc import ABC, abstractmethod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

ALPHABET = " " + string.ascii_letters + string.digits + string.punctuation + "\ufffd"
SIZE = len(ALPHABET)
_CODES = {character: code for code, character in enumerate(ALPHABET)}
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")


def tidy(text: str) -> str:
    """The text as the models see it: single spaces, plain quotes, no accents, one sign for all else.

    >>> tidy("It’s  a\\ncafé ☕")
    "It's a cafe \ufffd"
    """
    text = " ".join(unicodedata.normalize("NFKD", text.translate(_TYPOGRAPHY)).split())
    return "".join(c if c in _CODES else ALPHABET[-1] for c in text if not unicodedata.combining(c))


def encode(text: str) -> np.ndarray:
    return np.array([_CODES[character] for character in tidy(text)], dtype=np.int64)


def examples(text: str, context: int) -> tuple[np.ndarray, np.ndarray]:
    """Each character's `context` predecessors, and the character. A text starts as if after a full stop."""
    codes = np.concatenate([_opening(context), encode(text)])
    return sliding_window_view(codes, context)[:-1], codes[context:]


def _opening(context: int) -> np.ndarray:
    return np.array([_CODES[character] for character in (" " * context + ". ")[-context:]], dtype=np.int64)


class CharacterModel(ABC):
    context: int
    """How many earlier characters the model looks at."""

    @abstractmethod
    def fit(self, text: str) -> "CharacterModel":
        """Learn from a text, and return the model."""

    @abstractmethod
    def probability(self, before: np.ndarray, following: np.ndarray) -> np.ndarray:
        """For each row of `before`, the probability of the matching character of `following`."""

    def surprise(self, text: str) -> np.ndarray:
        """Minus the log probability of each character of `tidy(text)`."""
        return -np.log(self.probability(*examples(text, self.context)))

    def perplexity(self, text: str) -> float:
        """How many characters the model was choosing among, on average. An empty text gives 1."""
        surprise = self.surprise(text)
        return float(np.exp(surprise.mean())) if len(surprise) else 1.0

    def sample(self, length: int = 200, seed: int = 0) -> str:
        random, codes = np.random.default_rng(seed), list(_opening(self.context))
        for _ in range(length):
            chances = self.probability(np.tile(codes[-self.context :], (SIZE, 1)), np.arange(SIZE))
            codes.append(random.choice(SIZE, p=chances / chances.sum()))
        return "".join(ALPHABET[code] for code in codes[self.context :])
