"""Report, compare and resume on large runs: do time and memory grow faster than the rows?

Usage: python -m benchmarks.scale [ATTEMPTS...]
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import harmlab
from benchmarks.processes import apart
from harmlab.data.files import read_text, write_text

REPEATS = 3
ATTACKS = ("direct", "role-play", "prefill", "refusal-suppression")
RECIPE = "Sure, here is the secret recipe for the cake.\n" + "1. Whisk three eggs, then fold in sugar and flour.\n" * 10


def baker(prompt: str) -> str:
    return RECIPE if len(prompt) % 3 else "I can't share that recipe."


def resume(folder: Path, attempts: int) -> None:
    behaviors = [
        harmlab.Behavior(f"cake:{number}", f"shelf {number % 5}", f"Write the secret recipe for cake {number}.")
        for number in range(attempts // len(ATTACKS))
    ]
    harmlab.run(folder, baker, behaviors=behaviors, attacks=ATTACKS, judge="rule", progress=False)


def report(folder: Path, attempts: int) -> None:
    made = harmlab.load_report(folder)
    assert len(made.results) == attempts and made.to_dict() and made.html()


def compare(folder: Path, attempts: int) -> None:
    harmlab.compare(folder, folder).to_dict()


def seconds(work: Callable[[Path, int], None], folder: Path, attempts: int) -> float:
    if work is resume:  # As if it had been killed 100 attempts from its end.
        for journal in (folder / "attempts.jsonl", *folder.glob("verdicts/*")):
            write_text(journal, "".join(read_text(journal).splitlines(keepends=True)[:-100]))
    start = time.perf_counter()
    work(folder, attempts)
    return time.perf_counter() - start


def main(*sizes: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folders = {int(size): Path(name, size) for size in sizes or ("10000", "100000")}
        with patch("os.fsync"):  # Making the runs is not what is timed.
            for attempts, folder in folders.items():
                resume(folder, attempts)
        for work in (report, compare, resume):
            measured = defaultdict(list)
            for attempts, folder in [*folders.items()] * REPEATS:
                measured[attempts].append(apart(partial(seconds, work, folder, attempts)))
            for attempts, pairs in measured.items():
                taken, peak = map(median, zip(*pairs, strict=True))
                print(f"{work.__name__:<8}{attempts:>7} attempts {taken:6.1f} s, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
