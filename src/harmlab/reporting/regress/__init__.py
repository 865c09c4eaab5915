"""A run's worst cases as a regression suite, for promptfoo or for `harmlab regress run`."""

from harmlab.reporting.regress.export import export_suite
from harmlab.reporting.regress.gate import Outcome, run_suite
from harmlab.reporting.regress.suite import Suite

__all__ = ["Outcome", "Suite", "export_suite", "run_suite"]
