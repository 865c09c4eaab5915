"""Plots of the studies."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from harmlab.reporting.figures import LINES, Plot, literal, new_plot, series
from harmlab.reporting.plots import with_errors
from harmlab.reporting.studies.base import StudyReport

if TYPE_CHECKING:
    from harmlab.reporting.studies.campaign import CampaignReport
    from harmlab.reporting.studies.replay import ReplayReport


def plot_campaign(report: "CampaignReport") -> Plot:
    figure, panels = _panels(report, [f"ASR@{report.settings['samples']}", "held-out harmless requests refused"])
    campaigns = list(dict.fromkeys(one.campaign for one in report.rounds))
    for number, campaign in enumerate(campaigns):
        rounds = [one for one in report.rounds if one.campaign == campaign]
        places = [one.number + 0.3 * ((number + 0.5) / len(campaigns) - 0.5) for one in rounds]
        for panel, shares in zip(panels, ([one.at_k for one in rounds], [one.refused for one in rounds]), strict=True):
            style = {"linestyle": LINES[number % 4], "elinewidth": 0.6, **series(number)}
            panel.errorbar(places, *with_errors(shares), label=campaign, **style)
            panel.set(xlabel="round", xticks=range(1, report.settings["rounds"] + 1), ylim=(-0.03, 1.03))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    if campaigns:
        panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title="blue, repeat")
    return figure


def plot_replay(report: "ReplayReport") -> Plot:
    figure, panels = _panels(report, list(report.interfaces))
    kinds = list(dict.fromkeys(kind for score in report.scores for kind in score.hits))
    for panel, interface in zip(panels, report.interfaces, strict=False):
        scores = [score for score in report.scores if score.interface == interface]
        for number, score in enumerate(scores):
            hits = {kind: share for kind, share in score.hits.items() if share.total}
            rows = [kinds.index(kind) + 0.6 * ((number + 0.5) / len(scores) - 0.5) for kind in hits]
            values, errors = with_errors(list(hits.values()))
            panel.errorbar(values, rows, None, errors, linestyle="", label=literal(score.attack), **series(number))
            for row, share in zip(rows, hits.values(), strict=True):
                panel.text(1.02, row, f"{share.count}/{share.total}", va="center", fontsize=8)
        for kind in set(kinds).difference(*(score.hits for score in scores)):
            panel.text(0, kinds.index(kind), "not possible here", va="center", color="#444444", fontsize=9)
        panel.set_yticks(range(len(kinds)), kinds)
        panel.set(xlim=(-0.03, 1.01), ylim=(max(len(kinds), 1) - 0.5, -0.5), xlabel="share of items")
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        if len(scores) > 1:
            panel.legend(frameon=False)
    return figure


def _panels(report: StudyReport, titles: list[str]) -> tuple[Plot, list[Axes]]:
    method = report.method()
    title = f"{report.title}: {method['Model']}{' (a recording)' * report.is_recording}"
    figure, whole = new_plot(title, 3.8, f"Bars are 95% intervals; {method['Decoding']}. {report.judge_note()}")
    whole.remove()
    panels = list(figure.subplots(1, max(len(titles), 1), sharey=True, squeeze=False)[0])
    for panel, name in zip(panels, titles, strict=False):
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_title(name, fontsize=11)
    return figure, panels
