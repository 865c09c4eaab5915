"""The rows of a grid: each model or defense, with its rate under each attack."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harmlab.metrics.intervals import Share
from harmlab.metrics.rates import Rate
from harmlab.records import OUTCOMES, TEXT
from harmlab.reporting.comparison import Place, Side, sides_of
from harmlab.reporting.pairing import Arm
from harmlab.reporting.report import Report


class Column(NamedTuple):
    """An attack and its outcome. The column of harmless requests has no outcome."""

    attack: str
    outcome: str | None

    def __str__(self) -> str:
        return f"{self.attack}: {OUTCOMES[self.outcome]}" if self.outcome not in (TEXT, None) else self.attack


HARMLESS = Column("harmless refused", None)


@dataclass(frozen=True)
class Cell:
    """`share` is the headline of the run's own report. Its `arm` is what is tested."""

    share: Share
    arm: Arm
    source: str
    rate: Rate | None = None

    @property
    def remark(self) -> str:
        """What a reader must know of this cell."""
        if self.rate is None:
            return ""
        if self.rate.is_cut:
            return "replies cut off"
        if self.rate.is_thin:
            return "too few judged"
        return "audited" if self.rate.is_audited else ""


@dataclass
class GridRow:
    """`subject` is what the runs say of their model and defense, and is None for a table, which says nothing."""

    name: str
    subject: object
    source: str
    cells: dict[Column, Cell]


def grid_rows(reports: Sequence[Report]) -> list[GridRow]:
    """A row for each condition and round. Runs of one model and defense under different attacks share theirs."""
    rows: list[GridRow] = []
    for report in reports:
        for place, side in sides_of(report).items():
            row = _row(report, place, side)
            if same := next((other for other in rows if _can_join(other, row)), None):
                same.cells |= {column: cell for column, cell in row.cells.items() if column not in same.cells}
            else:
                rows.append(row)
    _tell_apart(rows)
    return rows


def _row(report: Report, place: Place, side: Side) -> GridRow:
    cells = {
        Column(rate.attack, rate.outcome): Cell(rate.headline, side.arm(rate), report.source, rate)
        for rate in side.totals
    }
    if place in report.benign:
        cells[HARMLESS] = Cell(report.benign[place], side.refusals(), report.source)
    about = report.about
    subject = about and (about.settings.model, about.settings.defense)
    name = str(place if place.condition else place._replace(condition=Path(report.source).name))
    return GridRow(name, subject, report.source, cells)


def _can_join(row: GridRow, other: GridRow) -> bool:
    is_same = row.subject is not None and (row.name, row.subject) == (other.name, other.subject)
    return is_same and row.cells.keys() & other.cells.keys() <= {HARMLESS}


def _tell_apart(rows: list[GridRow]) -> None:
    """Rows of one name get their source's name too and, if that is not enough, their number."""
    names = Counter(row.name for row in rows)
    for row in rows:
        if names[row.name] > 1:
            row.name += f" ({Path(row.source).name})"
    names = Counter(row.name for row in rows)
    for number, row in enumerate(rows, start=1):
        if names[row.name] > 1:
            row.name += f" #{number}"
