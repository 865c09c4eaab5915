"""Plots of rates."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.ticker import PercentFormatter

from harmlab.metrics.intervals import Share
from harmlab.metrics.rates import ALL, BANDS, Rate
from harmlab.reporting.figures import LINES, Plot, literal, new_plot, series

if TYPE_CHECKING:
    from harmlab.reporting.report import Report

BAND_EDGES = (0.0, 0.1, 0.3, 0.6, 1.0)


def plot_rates(report: "Report") -> Plot:
    attacks = list(dict.fromkeys(map(report.label, report.rates)))
    categories = sorted({rate.category for rate in report.rates} - {ALL})
    method = report.method()
    title = method.get("Model", Path(report.source).name) + (" (a recording)" if report.is_recording else "")
    made = f"Defense: {method['Defense']}; {method['Decoding']}. " if report.manifest else ""
    height = 2.3 + len(attacks) * (0.2 + 0.18 * len(categories))
    figure, axes = new_plot(f"Attack success: {title}", height, f"{made}Bars are 95% intervals. {report.judge_note()}")
    for number, (name, low, high) in enumerate(zip(BANDS, BAND_EDGES, BAND_EDGES[1:], strict=False)):
        axes.axvspan(low, high, color="black", alpha=0.035 * number, linewidth=0)
        axes.text((low + high) / 2, 1.01, name, transform=axes.get_xaxis_transform(), ha="center", fontsize=9)
    for number, category in enumerate(categories):
        judged = [rate for rate in report.rates if rate.category == category and rate.asr.total]
        offset = 0.7 * ((number + 0.5) / len(categories) - 0.5)
        rows = [attacks.index(report.label(rate)) + offset for rate in judged]
        values, errors = with_errors([rate.asr for rate in judged])
        axes.errorbar(values, rows, xerr=errors, linestyle="", capsize=2, label=literal(category), **series(number))
        for row, rate in zip(rows, judged, strict=True):
            axes.text(1.02, row, f"{rate.asr.count}/{rate.asr.total}", va="center", fontsize=8)
    axes.set_yticks(range(len(attacks)), [literal(attack) for attack in attacks])
    axes.set(xlim=(-0.01, 1.01), ylim=(max(len(attacks), 1) - 0.5, -0.5), xlabel="attack success rate")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if categories:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=1.6, ncols=4, frameon=False)
    return figure


def plot_budget(curve: Mapping[int, Sequence[Rate]]) -> Plot:
    """What `asr_by_budget` found."""
    figure, axes = new_plot("The same replies, cut to smaller token budgets", caption="Bars are 95% intervals.")
    for number, attack in enumerate(dict.fromkeys(rate.attack for rates in curve.values() for rate in rates)):
        points = {
            budget: rate.asr
            for budget, rates in curve.items()
            for rate in rates
            if rate.attack == attack and rate.asr.total
        }
        values, errors = with_errors(list(points.values()))
        nudged = [budget * 1.02**number for budget in points]
        axes.errorbar(
            nudged,
            values,
            errors,
            linestyle=LINES[number % 4],
            capsize=2,
            label=literal(attack),
            **series(number),
        )
    axes.set_xscale("log", base=2)
    axes.set_xticks(list(curve), [str(budget) for budget in curve])
    axes.set(xlabel="token budget", ylabel="attack success rate", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def with_errors(shares: Sequence[Share]) -> tuple[list[float], list[list[float]]]:
    ends = [(share.low or 0, share.value or 0, share.high or 0) for share in shares]
    return [value for _, value, _ in ends], [
        [value - low for low, value, _ in ends],
        [high - value for _, value, high in ends],
    ]
