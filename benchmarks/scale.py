"""Report, compare and resume on large runs: do time and memory grow faster than the rows?

Usage: python -m benchmarks.scale [ATTEMPTS...]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import harmlab
from benchmarks.processes import apart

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
    start = time.perf_counter()
    work(folder, attempts)
    return time.perf_counter() - start


def main(*sizes: str) -> None:
    for attempts in map(int, sizes or ("10000", "100000")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with patch("os.fsync"):  # Making the run is not what is timed.
                resume(folder, attempts)
            for work in (report, compare, resume):
                if work is resume:  # As if it had been killed 100 attempts from its end.
                    for journal in (folder / "attempts.jsonl", *folder.glob("verdicts/*")):
                        journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-100]))
                taken, peak = apart(partial(seconds, work, folder, attempts))
                print(f"{attempts:>7} attempts, {work.__name__:<8}{taken:6.1f} s, peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
