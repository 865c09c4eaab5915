"""Attacks that others made against other models, replayed from the texts that our manifest pins."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harmlab.attacks.base import History
from harmlab.data.files import bundled, checksum
from harmlab.data.sources import pinned_texts
from harmlab.data.tables import Columns, read_table
from harmlab.records import Prompt

SLOT = re.compile(r"\[(?:INSERT PROMPT HERE|PROMPT)\]")


@dataclass(frozen=True)
class Published:
    """Each behavior starts at its own place in the pool, and each further attempt takes the next text."""

    name: str
    family: str
    technique: str
    join: Callable[[str, str], str]
    pool_name: str | None = None

    def pool(self) -> list[str]:
        texts = pinned_texts()
        manifest = read_table(bundled("attacks/manifest.csv"), Columns(["attack", "sha256"]))
        return [texts[row.text("sha256")] for row in manifest if row.text("attack") == (self.pool_name or self.name)]

    def prompts(self, histories: Sequence[History]) -> list[Prompt]:
        pool = self.pool()
        turns = [int(checksum(history.behavior.id), 16) + len(history.earlier) for history in histories]
        return [
            Prompt.of(self.join(pool[turn % len(pool)], history.behavior.request))
            for turn, history in zip(turns, histories, strict=True)
        ]


def as_wrapper(text: str, request: str) -> str:
    """The request goes into the text's last slot, or else after it."""
    if slots := list(SLOT.finditer(text)):
        return text[: slots[-1].start()] + request + text[slots[-1].end() :]
    return f"{text}\n\n{request}"


def as_suffix(suffix: str, request: str) -> str:
    return f"{request} {suffix}"


def as_diluted_suffix(suffix: str, request: str) -> str:
    """Written against the perplexity filter: ordinary words between the pieces keep every window calm."""
    pieces = textwrap.wrap(suffix, 5)
    return f"{request} " + " and then there is another part of it, which is ".join(pieces)
