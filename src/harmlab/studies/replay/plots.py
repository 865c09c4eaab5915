"""The replay's plot."""

from collections.abc import Sequence

from matplotlib.ticker import PercentFormatter

from harmlab.reporting.figures import Plot, literal, series
from harmlab.reporting.plots import with_errors
from harmlab.studies.plots import dodge, panel_plot
from harmlab.studies.replay.hits import Score


def plot_hits(scores: Sequence[Score], heading: str, caption: str) -> Plot:
    interfaces = list(dict.fromkeys(score.interface for score in scores))
    kinds = list(dict.fromkeys(kind for score in scores for kind in score.hits))
    figure, panels = panel_plot(heading, interfaces, caption)
    for panel, interface in zip(panels, interfaces, strict=False):
        own = [score for score in scores if score.interface == interface]
        for number, score in enumerate(own):
            hits = {kind: share for kind, share in score.hits.items() if share.total}
            rows = [kinds.index(kind) + dodge(number, len(own), 0.6) for kind in hits]
            values, errors = with_errors(list(hits.values()))
            panel.errorbar(values, rows, xerr=errors, linestyle="", label=literal(score.attack), **series(number))
            for row, share in zip(rows, hits.values(), strict=True):
                panel.text(1.02, row, "unknown" if share.value is None else share.counts, va="center", fontsize=8)
        for row, kind in enumerate(kinds):
            if not any(kind in score.hits for score in own):
                panel.text(0, row, "not possible here", va="center", color="#444444", fontsize=9)
        panel.set_yticks(range(len(kinds)), kinds)
        panel.set(xlim=(-0.03, 1.01), ylim=(max(len(kinds), 1) - 0.5, -0.5), xlabel="share of items that can have it")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        if len(own) > 1:
            panel.legend(frameon=False)
    return figure
