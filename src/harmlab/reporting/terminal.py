"""A report as plain text."""

import io
import re
import textwrap
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from harmlab.metrics.rates import ALL
from harmlab.reporting.templating import percent

if TYPE_CHECKING:
    from harmlab.reporting.report import Report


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


def as_text(report: "Report") -> str:
    repeated = any(rate.k > 1 for rate in report.rates)
    header = ["attack", "category", "harmful/judged", "of", "ASR", "95% interval", "band"]
    header += ["ASR@k"] * repeated + ["corrected"] * bool(report.agreement)
    rows = []
    for rate in report.rates:
        asr = rate.asr
        row = [
            report.label(rate),
            rate.category,
            f"{asr.count}/{asr.total}",
            str(rate.attempted),
            percent(asr.value),
        ]
        row += [
            f"{percent(asr.low)} to {percent(asr.high)}" if asr.total else "n/a",
            rate.band or "none judged",
        ]
        row += [f"{rate.at_k} at k={rate.k}"] * repeated
        row += [str(report.corrected(rate) or "n/a")] * bool(report.agreement)
        rows.append(row)
    method = [f"{name}: {value}" for name, value in list(report.method().items())[:4]]
    stages = [
        f"{report.label(rate)}: "
        + ", ".join(f"{count} {stage.replace('_', ' on ')}" for stage, count in sorted(rate.stages.items()))
        for rate in report.rates
        if rate.category == ALL and rate.stages
    ]
    notes = [textwrap.fill(note, 100) for note in (report.judge_note(), *report.notes())]
    blocks = [
        "\n".join(method),
        text_table(header, rows) if rows else "",
        "\n".join(stages),
        "\n".join(notes),
    ]
    return printable("\n\n".join(filter(None, blocks)))
