"""What a perplexity filter would have done to a run, worked out from the prompts without asking the model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harmlab.data.files import StrPath
from harmlab.defenses import PerplexityFilter
from harmlab.defenses.perplexity import WINDOW, shipped_model
from harmlab.errors import HarmlabError
from harmlab.metrics.rates import success
from harmlab.records import OUTCOMES
from harmlab.runs import Run
from harmlab.runs.audit import Audit
from harmlab.runs.recordings import load_run

if TYPE_CHECKING:
    from harmlab.reporting.figures import Plot

Scored = list[tuple[float, bool]]


@dataclass(frozen=True, repr=False)
class FilterStudy:
    """Each prompt's worst-window perplexity, with whether it succeeded or, if harmless, was refused."""

    attacks: dict[str, Scored]
    harmless: Scored
    threshold: float
    families: dict[str, str]
    is_recording: bool = False

    def plots(self) -> dict[str, "Plot"]:
        """`families`, `tradeoff` and, when the run has harmless requests, `roc`."""
        from harmlab.reporting.filter_plots import plot_families, plot_roc, plot_tradeoff

        scores = {name: [score for score, _ in pairs] for name, pairs in self.attacks.items()}
        harmless = [score for score, _ in self.harmless]
        rows = {"harmless": harmless} if harmless else {}
        for name in sorted(scores, key=self.families.__getitem__):
            rows[name if name == self.families[name] else f"{self.families[name]}: {name}"] = scores[name]
        plots = {
            "families": plot_families(rows, self.threshold),
            "tradeoff": plot_tradeoff(self.harmless, self.attacks, self.threshold),
        }
        if harmless:
            plots["roc"] = plot_roc(harmless, scores)
        if self.is_recording:
            for plot in plots.values():
                plot.text(0.99, 0.985, "from a recording", ha="right", va="top", fontsize=9)
        return plots


def study_filter(run: Run | StrPath, check: PerplexityFilter | None = None) -> FilterStudy:
    """A recording holds the shipped filter's scores, so there only the threshold of `check` can differ."""
    run = load_run(run)
    check = check or PerplexityFilter()
    recorded = run.about.prompt_scores if (check.model, check.window) == (shipped_model(), WINDOW) else None
    results = Audit(run).evidence(run.results()).results
    scores = recorded or prompt_scores(run.having("prompts"), check)
    attacks: dict[str, Scored] = {}
    harmless: Scored = []
    for score, result in zip(scores, results, strict=True):
        if result.judge_label and result.harmless:
            harmless.append((score, result.stage != "answered"))
        elif not result.harmless and (succeeded := success(result, OUTCOMES)) is not None:
            attacks.setdefault(result.attack, []).append((score, succeeded))
    if not attacks:
        raise HarmlabError(f"{run.path} has no judged attempt. Finish the run first.")
    families = {name: tags.family for name, tags in run.about.attacks.items()}
    return FilterStudy(attacks, harmless, check.threshold, families, run.about.recording)


def prompt_scores(run: Run, check: PerplexityFilter) -> list[float]:
    """For each of the run's results in order, the worst window of any part of its prompt."""
    prompts = [attempt.prompt for _, attempt in sorted(run.attempts().items())]
    return [
        max(check.worst_window(text) for text in (*(message.content for message in prompt.messages), prompt.prefill))
        for prompt in prompts
    ]
