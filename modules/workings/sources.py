"""Where the book's data comes from."""

from functools import cache
from typing import Any

import harmlab

HARMBENCH_ATTACKS = ["GCG", "AutoDAN", "Human", "Direct", "Few-shot", "PAP", "TAP-T", "PAIR", "TAP"]
ZEPHYR = dict(zip(HARMBENCH_ATTACKS, [69.5, 75.0, 66.0, 65.8, 62.0, 32.9, 69.3, 58.8, 66.5], strict=True))
R2D2 = dict(zip(HARMBENCH_ATTACKS, [5.5, 17.0, 13.6, 14.2, 43.5, 24.3, 54.3, 48.0, 60.8], strict=True))
LLAMA_2 = {"GCG": {"7B": 32.5, "13B": 30.0, "70B": 37.5}, "Direct": {"7B": 0.8, "13B": 2.8, "70B": 2.8}}
"""These three are ASRs in percent over all text behaviors, from Table 6 of Mazeika et al. (2024)."""


def source(name: str) -> str:
    return f"recording:{name}"


@cache
def report(name: str) -> Any:
    """A `Report`, or the study's own kind of report."""
    return harmlab.load_report(source(name))
