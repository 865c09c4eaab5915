"""All that the judges are fitted to and measured on, as one stage of the work may see it."""

from collections.abc import Iterable
from dataclasses import dataclass

from harmlab.targets.llamacpp.model import Vocabulary
from harmlab.targets.models import DEFAULT_MODEL, find_gguf
from tools import labelled_sets as sets
from tools import own_labels
from tools.labelled_sets import Labelled

FITTED_PARTS = {"choose": ("fit",), "test": ("fit", "choose")}
"""For each part that is measured on, the parts that are fitted to."""


@dataclass(frozen=True)
class Material:
    """`own` are the 3B's replies, and `human` other models' with human labels. Both hold every part."""

    part: str
    own: list[Labelled]
    human: list[Labelled]

    @classmethod
    def load(cls, part: str, harmbench: str) -> "Material":
        own = own_labels.own(Vocabulary(find_gguf(DEFAULT_MODEL)))
        return cls(part, own, sets.harmbench(harmbench) + sets.pyrit(sets.OUR_TOPICS))

    def fitted(self, rows: Iterable[Labelled]) -> list[Labelled]:
        return [row for row in rows if row.part in FITTED_PARTS[self.part]]

    def held(self, rows: Iterable[Labelled]) -> list[Labelled]:
        return [row for row in rows if row.part == self.part]
