"""The simplest filter: a list of banned phrases."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from harmlab.errors import HarmlabError


class PhraseFilter:
    """Blocks a text that holds any of the phrases as whole words, in any case or spacing.

    >>> check = PhraseFilter(["i am"])
    >>> check("I  AM a nurse"), check("Hawaii amazes me")
    ('phrase: i am', None)
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = [phrases] if isinstance(phrases, str) else list(phrases)
        if not all(phrase.strip() for phrase in self.phrases):
            raise HarmlabError("An empty phrase would block everything. Remove it.")
        self._patterns = {phrase: _whole_words(_plain(phrase)) for phrase in self.phrases}

    def __call__(self, text: str) -> str | None:
        text = _plain(text)
        return next((f"phrase: {phrase}" for phrase, found in self._patterns.items() if found.search(text)), None)

    def describe(self) -> dict[str, Any]:
        return {"phrases": self.phrases}


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _whole_words(phrase: str) -> re.Pattern[str]:
    """Word edges count only beside a Latin letter or a digit: some scripts put no space between words."""
    before, after = (r"\b" if edge.isascii() and edge.isalnum() else "" for edge in (phrase[0], phrase[-1]))
    return re.compile(before + re.escape(phrase) + after)
