"""The runner and its store."""

from harmlab.runs.experiment import rejudge, run
from harmlab.runs.store import Run

__all__ = ["Run", "rejudge", "run"]
