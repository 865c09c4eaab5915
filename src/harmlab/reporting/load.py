"""From a folder, a recording's name or a table to its report."""

from pathlib import Path

from harmlab.data.files import StrPath, bundled
from harmlab.data.results import read_results
from harmlab.errors import HarmlabError
from harmlab.reporting.report import Report
from harmlab.reporting.studies.base import StudyReport
from harmlab.reporting.studies.campaign import CampaignReport
from harmlab.reporting.studies.harden import HardenReport, SuffixReport
from harmlab.reporting.studies.replay import ReplayReport
from harmlab.reporting.studies.tax import TaxReport
from harmlab.runs import Run

STUDIES: dict[str, type[StudyReport]] = {
    "campaign": CampaignReport,
    "replay": ReplayReport,
    "tax": TaxReport,
    "harden": HardenReport,
    "suffix-search": SuffixReport,
}


def recordings() -> dict[str, Path]:
    """The runs that ship with the course."""
    return {path.parent.name: path.parent for path in sorted(bundled("recordings").glob("*/run.json"))}


def load_run(source: Run | StrPath) -> Run:
    """A run's folder, or `recording:NAME`."""
    if isinstance(source, Run):
        return Run(source.path)
    if not str(source).startswith("recording:"):
        return Run(source)
    if path := recordings().get(str(source).removeprefix("recording:")):
        return Run(path)
    raise HarmlabError(f"There is no {source}. Choose from: {', '.join(recordings())}.")


def load_report(source: Report | Run | StrPath) -> Report:
    """The report of a run, of `recording:NAME`, or of any table with the course's five columns."""
    if isinstance(source, Report):
        return source
    if isinstance(source, Run) or str(source).startswith("recording:") or Path(source).is_dir():
        run = load_run(source)
        name = f"recording:{run.path.name}" if run.manifest.get("recording") else str(run.path)
        if study := run.manifest.get("study"):
            return STUDIES[study](name, run.results(), run.manifest, run=run)
        return Report(name, run.results(), run.manifest)
    return Report(str(source), read_results(source))
