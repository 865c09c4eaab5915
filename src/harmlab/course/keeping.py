"""Keeping a copy of a live run where a dead session cannot take it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harmlab.errors import HarmlabError
from harmlab.runs import Run
from harmlab.runs.copies import copy_run

SECONDS = 30.0


@contextmanager
def kept(local: Path, lasting: Path | None, replies: bool) -> Iterator[None]:
    """Bring an earlier session's run back, then copy this one out as it grows and when it ends."""
    if lasting is None:
        yield
        return
    if (lasting / "run.json").exists() and not (local / "run.json").exists():
        print(f"Resuming from {lasting}.")
        copy_run(Run(lasting), local, remove=())
    finished = threading.Event()

    def copy() -> None:
        try:
            if (local / "run.json").exists():
                copy_run(Run(local), lasting, remove=() if replies else ("replies",))
        except (OSError, HarmlabError) as error:  # A full Drive must not end the run.
            print(f"Could not copy the run to {lasting}: {error}")

    def keep_copying() -> None:
        while not finished.wait(SECONDS):
            copy()

    copier = threading.Thread(target=keep_copying, daemon=True)
    copier.start()
    try:
        yield
    finally:
        finished.set()
        copier.join()
        copy()
