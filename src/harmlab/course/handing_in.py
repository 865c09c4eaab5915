"""The last cell of a lab."""

from collections.abc import Mapping, Sequence
from typing import Any

from harmlab.course.workbook import current_workbook
from harmlab.reporting import Report

HOW = """
Hand in this notebook, with its outputs, and nothing else. Run this cell last, then save.
  Colab:  File > Download > Download .ipynb
  Kaggle: Save Version > Quick Save, and download that version.
          Save & Run All starts afresh, without your work in widgets."""


def keep_for_marker(reports: Sequence[Report], labels: Mapping[Any, str], findings: str) -> None:
    """Add what no widget holds to the student's work. A recording is left out, since it is the same for everyone."""
    workbook = current_workbook()
    for number, report in enumerate(reports, start=1):
        if not report.is_recording:
            workbook.sheet("results", "live runs")[f"Run {number}"] = repr(report)
    if labels:
        workbook.sheet("labels", "from a code cell")["By row"] = str(dict(labels))
    if findings.strip():
        workbook.sheet("findings", "from a code cell")["Text"] = findings.strip()
