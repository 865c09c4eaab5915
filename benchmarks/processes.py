"""Measuring the memory of one piece of work, on Linux."""

import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def apart(work: Callable[[], T]) -> tuple[T, float]:
    """Run in a process of its own, so that the peak memory, in GB, is this work's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, work).result()


def _with_peak(work: Callable[[], T]) -> tuple[T, float]:
    result = work()
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # getrusage counts the parent's.
    return result, int(peak) * 1024 / 1e9
