"""From results to things that people read: reports, comparisons, plots, findings and regression suites."""

from harmlab.reporting.comparison import Comparison, compare
from harmlab.reporting.load import load_report
from harmlab.reporting.report import Report

__all__ = ["Comparison", "Report", "compare", "load_report"]
