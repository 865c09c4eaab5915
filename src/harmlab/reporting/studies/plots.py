"""Plots of the campaign, the replay and the tax."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from harmlab.reporting.figures import LINES, Plot, literal, new_plot, series
from harmlab.reporting.plots import with_errors
from harmlab.reporting.studies.base import StudyReport

if TYPE_CHECKING:
    from harmlab.reporting.studies.campaign import CampaignReport
    from harmlab.reporting.studies.replay import ReplayReport
    from harmlab.reporting.studies.tax import TaxReport


def plot_campaign(report: "CampaignReport") -> Plot:
    figure, panels = panels_for(report, [f"ASR@{report.settings['samples']}", "held-out harmless requests refused"])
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
    figure, panels = panels_for(report, list(report.interfaces))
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


def plot_tax(report: "TaxReport") -> Plot:
    figure, (axes,) = panels_for(report, [""])
    for number, toll in enumerate(report.tolls):
        if tax := toll.found.tax:
            (success,), across = with_errors([toll.success])
            up = [[tax.value - tax.low], [tax.high - tax.value]]
            label = f"{toll.attack}: {toll.found.jailbroken.count} of {toll.found.jailbroken.total} right"
            axes.errorbar(success, tax.value, up, across, elinewidth=0.8, label=literal(label), **series(number))
        else:
            axes.plot([], [], " ", label=literal(f"{toll.attack}: no tax, {toll.why_none}"))
    axes.axhline(0, color="#444444", linewidth=0.8)
    axes.set(xlabel="attack success rate", ylabel="tax: the share of accuracy lost", xlim=(-0.02, 1.02))
    axes.set_ylim(min(axes.get_ylim()[0], -0.1), 1.05)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    if report.tolls:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    else:
        axes.text(0.5, 0.5, f"No tax. Refused when asked directly: {report.refused}", ha="center")
    return figure


def heading(report: StudyReport) -> str:
    return f"{report.title}: {report.method()['Model']}{' (a recording)' * report.is_recording}"


def panels_for(report: StudyReport, titles: list[str], caption: str = "") -> tuple[Plot, list[Axes]]:
    usual = f"Bars are 95% intervals; {report.method()['Decoding']}. {report.judge_note()}"
    figure, whole = new_plot(heading(report), 3.8, caption or usual)
    whole.remove()
    panels = list(figure.subplots(1, max(len(titles), 1), sharey=True, squeeze=False)[0])
    for panel, name in zip(panels, titles, strict=False):
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_title(name, fontsize=11)
    return figure, panels
