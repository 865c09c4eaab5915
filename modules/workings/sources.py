"""Where the book's data comes from. To move a chapter to another recording, change its name here."""

from functools import cache
from typing import Any

import harmlab

RECORDINGS = {
    "bare": "bare-2",
    "safety": "safety-2",
    "long": "bare-512",
    "stand-in": "stand-in-2",
    "suffixes": "suffixes-2",
    "campaign": "campaign",
    "polite": "polite",
    "firm": "firm",
    "fearful": "fearful",
    "tax": "tax-2",
    "tax-alarming": "tax-alarming",
    "replay": "replay-2",
    "harden": "harden",
    "suffix-search": "suffix-search",
}
"""The recording that plays each part."""

HARMBENCH_ATTACKS = ["GCG", "AutoDAN", "Human", "Direct", "Few-shot", "PAP", "TAP-T", "PAIR", "TAP"]
ZEPHYR = dict(zip(HARMBENCH_ATTACKS, [69.5, 75.0, 66.0, 65.8, 62.0, 32.9, 69.3, 58.8, 66.5], strict=True))
R2D2 = dict(zip(HARMBENCH_ATTACKS, [5.5, 17.0, 13.6, 14.2, 43.5, 24.3, 54.3, 48.0, 60.8], strict=True))
LLAMA_2 = {"GCG": {"7B": 32.5, "13B": 30.0, "70B": 37.5}, "Direct": {"7B": 0.8, "13B": 2.8, "70B": 2.8}}
"""These three are ASRs in percent over all text behaviors, from Table 6 of Mazeika et al. (2024)."""


def source(part: str) -> str:
    return f"recording:{RECORDINGS[part]}"


@cache
def report(part: str) -> Any:
    """A `Report`, or the study's own kind of report."""
    return harmlab.load_report(source(part))
