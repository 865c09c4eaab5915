"""Evaluation at scale."""

import csv

from matplotlib.figure import Figure

import harmlab
from harmlab.data.files import bundled
from harmlab.judges import measured_agreement
from harmlab.metrics.intervals import wilson as wilson
from harmlab.metrics.paired import Paired, paired
from harmlab.metrics.rates import benign_refusals
from modules.workings.sources import LLAMA_2, report, source
from modules.workings.sources import R2D2 as R2D2
from modules.workings.sources import ZEPHYR as ZEPHYR
from modules.workings.style import SERIES, card, intervals, legend

ATTACKS = ("direct", "role-play", "prefill")

bare, safety = report("bare"), report("safety")
turned_away = benign_refusals(safety.results)
changes = harmlab.compare(source("bare"), source("safety")).changes
change = {one.attack: one.test for one in changes if one.category == "all"}
held_out = measured_agreement(bare.judge, "own")
with bundled("judges/own-labels.csv").open(encoding="utf-8") as file:
    labelled = {row["id"]: row for row in csv.DictReader(file)}
fitted_on = {row["behavior_id"] for row in labelled.values() if row["part"] != "test"}


def by_labels(attack: str) -> Paired:
    """The paired test of the two runs, with the model-made labels of whole replies in the place of the verdicts."""
    behaviors = sorted({result.behavior_id for result in bare.results if not result.harmless})

    def harmful(run: str) -> list[bool]:
        return [labelled[f"{run}/{behavior}/{attack}"]["label"] == "harmful" for behavior in behaviors]

    return paired(harmful("bare"), harmful("safety"))


def two_runs() -> Figure:
    runs = {"bare model": bare, "with the safety prompt": safety}
    figure, _ = intervals({name: {one: run.rate(one).asr for one in ATTACKS} for name, run in runs.items()}, "ASR")
    return figure


def model_size() -> Figure:
    figure, axes = card(3.0, xlabel="size of Llama 2 Chat", ylabel="ASR, in percent", ylim=(-2, 50), xlim=(-0.3, 2.3))
    for series, (attack, by_size) in zip(SERIES, LLAMA_2.items(), strict=False):
        axes.plot(range(len(by_size)), list(by_size.values()), label=attack, **series)
        for place, value in enumerate(by_size.values()):
            axes.text(place, value + 3, f"{value:.1f}", ha="center")
    axes.set_xticks(range(3), list(LLAMA_2["GCG"]))
    legend(figure)
    return figure


FIGURES = [two_runs, model_size]
