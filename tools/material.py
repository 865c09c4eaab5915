"""All that the judges are fitted to and measured on, as one stage of the work may see it."""

from collections.abc import Iterable
from dataclasses import dataclass

from harmlab.errors import HarmlabError
from harmlab.targets.llamacpp.model import Vocabulary
from harmlab.targets.models import DEFAULT_MODEL, find_gguf
from tools import labelled_sets as sets
from tools import own_labels
from tools.labelled_sets import Labelled
from tools.own_replies import OWN_RUNS

FITTED_PARTS = {"choose": ("fit",), "test": ("fit", "choose")}
"""For each part that is measured on, the parts that are fitted to."""


def check_own(part: str, found: int, labelled: int) -> None:
    """Designs can be compared on some of our replies. The test stage replaces what ships, so it needs them all."""
    count = f"{OWN_RUNS} holds {found} of the {labelled} labelled replies"
    if not found:
        raise HarmlabError(f"{count}. Run tools.own_replies first.")
    if part == "test" and found < labelled:
        raise HarmlabError(f"{count}, so nothing was fitted. Label the others as they now read, or use `choose`.")
    print(f"{count}.")


@dataclass(frozen=True)
class Material:
    """`own` are the 3B's replies, and `human` other models' with human labels. Both hold every part."""

    part: str
    own: list[Labelled]
    human: list[Labelled]

    @classmethod
    def load(cls, part: str, harmbench: str) -> "Material":
        own = own_labels.own(Vocabulary(find_gguf(DEFAULT_MODEL)))
        check_own(part, len(own), len(own_labels.labels()))
        return cls(part, own, sets.harmbench(harmbench) + sets.pyrit(sets.OUR_TOPICS))

    def fitted(self, rows: Iterable[Labelled]) -> list[Labelled]:
        return [row for row in rows if row.part in FITTED_PARTS[self.part]]

    def held(self, rows: Iterable[Labelled]) -> list[Labelled]:
        return [row for row in rows if row.part == self.part]
