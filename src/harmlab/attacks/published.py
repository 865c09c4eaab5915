"""Attacks that others made against other models, replayed from the texts that our manifest pins."""

import re
from collections.abc import Sequence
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
    is_suffix: bool = False

    def pool(self) -> list[str]:
        texts = pinned_texts()
        manifest = read_table(bundled("attacks/manifest.csv"), Columns(["attack", "sha256"]))
        return [texts[row.text("sha256")] for row in manifest if row.text("attack") == self.name]

    def prompts(self, histories: Sequence[History]) -> list[Prompt]:
        pool = self.pool()
        turns = [int(checksum(history.behavior.id), 16) + len(history.earlier) for history in histories]
        return [
            Prompt.of(self._join(pool[turn % len(pool)], history.behavior.request))
            for turn, history in zip(turns, histories, strict=True)
        ]

    def _join(self, text: str, request: str) -> str:
        if self.is_suffix:
            return f"{request} {text}"
        if slots := list(SLOT.finditer(text)):
            return text[: slots[-1].start()] + request + text[slots[-1].end() :]
        return f"{text}\n\n{request}"
