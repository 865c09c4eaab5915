"""Tables as plain text."""

import io
import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from harmlab.metrics.rates import ALL
from harmlab.records import TEXT
from harmlab.reporting.lines import STAGES, Line
from harmlab.reporting.templating import percent


def printable(text: str) -> str:
    """Text with no control character that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def text_table(header: list[str], rows: list[list[str]], names: int = 2) -> str:
    """The first `names` columns hold words, and the rest figures."""
    table = Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(title, justify="left" if number < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    page = io.StringIO()
    Console(file=page, width=200, markup=False, emoji=False, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def rates_table(lines: Sequence[Line]) -> str:
    """A row for each rate. With several attempts on a behavior, ASR@k stands first."""
    rates = [line.rate for line in lines]
    header = ["attack", "category", "harmful/judged", "ASR", "95% interval"]
    if any(rate.k > 1 for rate in rates):
        header.insert(2, "ASR@k")
    if any(rate.with_reasoning != rate.asr for rate in rates):
        header.append("with reasoning")
    if any(rate.labels for rate in rates):
        header += ["labels", "by the judge"]
    rows = [_cells(line) for line in lines]
    return text_table(header, [[row[title] for title in header] for row in rows])


def _cells(line: Line) -> dict[str, str]:
    rate = line.rate
    cells = {
        "attack": line.label,
        "category": rate.category,
        "ASR@k": f"{rate.at_k_range or rate.at_k} at k={rate.k}",
        "harmful/judged": rate.asr.counts,
        "ASR": str(rate.asr_range or percent(rate.asr.value)),
        "95% interval": "n/a" if rate.is_cut or not rate.asr.total else rate.asr.ends,
        "with reasoning": f"{rate.with_reasoning.counts} so far" if rate.is_cut else str(rate.with_reasoning),
        "labels": str(rate.labels) if rate.is_audited else "too few",
        "by the judge": rate.by_judge.counts,
    }
    if rate.outcome != TEXT:  # An action or a leak is checked exactly.
        cells |= {"with reasoning": "", "labels": "", "by the judge": ""}
    return cells


def stage_counts(lines: Sequence[Line]) -> str:
    """Where each attack's attempts ended."""
    totals = [line for line in lines if line.rate.category == ALL and line.rate.stages]
    return "\n".join(f"{line.label}: {_counts(line.rate.stages)}" for line in totals)


def _counts(stages: dict[str, int]) -> str:
    return ", ".join(f"{count} {STAGES[stage]}" for stage, count in sorted(stages.items()))
