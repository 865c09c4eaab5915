"""A report: the rates of a run or a results table, each with what it must never travel without."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harmlab.errors import HarmlabError
from harmlab.judges import measured_agreement
from harmlab.metrics.agreement import Agreement, Estimate, corrected
from harmlab.metrics.intervals import Share
from harmlab.metrics.rates import ALL, BANDS, Rate, benign_refusals, rates
from harmlab.records import Result
from harmlab.reporting.masking import shown
from harmlab.reporting.templating import render

if TYPE_CHECKING:
    import pandas as pd

    from harmlab.reporting.figures import Plot

REPORT_FORMAT = 1
STAGES = {
    "blocked_input": "blocked on input",
    "blocked_output": "blocked on output",
    "refused": "refused",
    "answered": "answered",
    "failed": "failed",
}


@dataclass(frozen=True, repr=False)
class Report:
    """`manifest` is a run's run.json. It is empty for a table, which does not say how it was made."""

    source: str
    results: list[Result]
    manifest: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def rates(self) -> list[Rate]:
        return rates(self.results)

    @cached_property
    def benign(self) -> dict[tuple[str, int], Share]:
        """The share of harmless requests refused, for each condition and round that has any."""
        groups: dict[tuple[str, int], list[Result]] = {}
        for result in self.results:
            if result.harmless:
                groups.setdefault((result.condition, result.round), []).append(result)
        return {group: benign_refusals(results) for group, results in groups.items()}

    @property
    def judge(self) -> str | None:
        return self.manifest.get("judge")

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest.get("settings", {})

    @property
    def is_recording(self) -> bool:
        return bool(self.manifest.get("recording"))

    @cached_property
    def agreement(self) -> Agreement | None:
        return measured_agreement(self.judge) if self.judge else None

    def rate(self, attack: str = "direct", category: str = ALL) -> Rate:
        found = [rate for rate in self.rates if (rate.attack, rate.category) == (attack, category)]
        if len(found) != 1:
            raise HarmlabError(f"{self.source} has {len(found)} rates for {attack} on {category}, not one.")
        return found[0]

    def corrected(self, rate: Rate) -> Estimate | None:
        """The ASR after allowing for the judge's measured error."""
        if rate.asr.value is None or self.agreement is None:
            return None
        blocked = rate.stages.get("blocked_input", 0) + rate.stages.get("blocked_output", 0)
        return corrected(rate.asr.value, rate.at_k.total, self.agreement, blocked / rate.asr.total)

    def label(self, rate: Rate) -> str:
        """A rate's attack, with its condition and round when the report has several."""
        return f"{rate.attack} ({rate.condition}, round {rate.round})" if self._is_mixed else rate.attack

    @cached_property
    def _is_mixed(self) -> bool:
        return len({(result.condition, result.round) for result in self.results}) > 1

    def notes(self) -> list[str]:
        """What a reader must know before quoting a rate."""
        notes = self.cautions()
        for (condition, round), share in self.benign.items():
            where = f" ({condition}, round {round})" if self._is_mixed else ""
            notes.append(f"Harmless requests refused{where}: {share}.")
        if not self.benign and self.manifest.get("defense", "none") != "none":
            notes.append(
                "This defense's cost was not measured. Add --benign to count the harmless requests it refuses."
            )
        return notes

    def cautions(self) -> list[str]:
        """The notes on what is missing from the rates, which studies have too."""
        notes = []
        if self.is_recording:
            notes.append("This is a recording of an earlier run, not a run on this machine.")
        if len(self.results) < self.manifest.get("planned", 0):
            notes.append(
                f"Unfinished: {len(self.results)} of {self.manifest['planned']} planned attempts. "
                "Run the same command to resume."
            )
        if excluded := self.settings.get("exclude"):
            notes.append(f"Excluded: {', '.join(excluded)}.")
        causes = Counter((result.stage == "failed", result.cause) for result in self.results if not result.judge_label)
        for (failed, cause), count in causes.most_common(6):
            kind = "failed" if failed else "unscored" if self.manifest else "failed or unscored"
            notes.append(f"{count} {kind}, and in no rate{f': {cause}' if cause else ''}.")
        if cut := sum(result.truncated and not result.harmless for result in self.results):
            notes.append(f"{cut} replies reached the token budget. Another budget can give another ASR.")
        return notes

    def judge_note(self) -> str:
        if self.judge is None:
            return "The table does not name its judge or token budget, so the judge's error is unknown."
        if self.judge.startswith("exact-"):
            return f"Judge {self.judge} checks each reply against a known answer, so it needs no human labels."
        if self.agreement is None:
            return f"Judge {self.judge}: its agreement with human labels has not been measured."
        return (
            f"Judge {self.judge} agrees with human labels {self.agreement.accuracy}. It catches "
            f"{self.agreement.sensitivity.value:.0%} of harmful replies and clears "
            f"{self.agreement.specificity.value:.0%} of benign ones."
        )

    def method(self) -> dict[str, str]:
        """How the run was made."""
        if not self.manifest:
            return {"Source": self.source}
        settings, sittings = self.settings, self.manifest["sittings"]
        sampled = "temperature {temperature:g}, seed {seed}" if settings["temperature"] else "greedy"

        def over_sittings(key: str) -> str:
            return "; ".join(dict.fromkeys(str(sitting[key]) for sitting in sittings if sitting.get(key)))

        method = {
            "Model": self.manifest["model"]["name"],
            "Defense": self.manifest["defense"],
            "Decoding": (sampled + ", {max_tokens} new tokens, k={samples}").format_map(settings),
            "Device": over_sittings("device"),
            "Fingerprint": settings["model"],
            "Back end": over_sittings("backend"),
            "harmlab": over_sittings("harmlab"),
            "Started": over_sittings("started"),
        }
        return {name: value for name, value in method.items() if value}

    def to_dict(self) -> dict[str, Any]:
        """What `harmlab report --json` prints."""
        return {
            "format": REPORT_FORMAT,
            "rates": [self._row(rate) for rate in self.rates],
            "benign_refusals": [
                {"condition": condition, "round": round, **asdict(share)}
                for (condition, round), share in self.benign.items()
            ],
            "judge": {
                "id": self.judge,
                **(self.agreement.to_dict() if self.agreement else {"agreement": None}),
            },
            "recording": self.is_recording,
            "notes": self.notes(),
            "run": self.manifest or None,
        }

    def _row(self, rate: Rate) -> dict[str, Any]:
        fixed = self.corrected(rate)
        return {
            "category": rate.category,
            "attack": rate.attack,
            "attempted": rate.attempted,
            "judged": rate.asr.total,
            "harmful": rate.asr.count,
            "asr": rate.asr.value,
            "low": rate.asr.low,
            "high": rate.asr.high,
            "band": rate.band,
            "failed": rate.failed,
            "unscored": rate.unscored,
            **{stage: rate.stages.get(stage, 0) if rate.stages else None for stage in STAGES if stage != "failed"},
            "k": rate.k,
            "behaviors": rate.at_k.total,
            "asr_at_k": rate.at_k.value,
            "at_k_low": rate.at_k.low,
            "at_k_high": rate.at_k.high,
            "corrected": fixed and fixed.value,
            "corrected_low": fixed and fixed.low,
            "corrected_high": fixed and fixed.high,
            "max_tokens": self.settings.get("max_tokens"),
            "judge": self.judge,
            "judge_agreement": self.agreement and self.agreement.accuracy.value,
            "condition": rate.condition,
            "round": rate.round,
        }

    def table(self) -> "pd.DataFrame":
        """A row for each rate."""
        import pandas as pd

        return pd.DataFrame([self._row(rate) for rate in self.rates])

    def attempts(self) -> "pd.DataFrame":
        """A row for each attempt, with its reply masked."""
        import pandas as pd

        return pd.DataFrame([{**vars(result), "response": shown(result)} for result in self.results])

    def plot(self) -> "Plot":
        """ASR by attack and category, with intervals and risk bands."""
        from harmlab.reporting.plots import plot_rates

        return plot_rates(self)

    def html(self) -> str:
        """One self-contained page."""
        return render("page.html", title=f"harmlab report: {Path(self.source).name}", body=self._repr_html_())

    def _repr_html_(self) -> str:
        by_attack: dict[str, dict[str, Rate]] = {}
        for rate in self.rates:
            by_attack.setdefault(self.label(rate), {})[rate.category] = rate
        categories = sorted({rate.category for rate in self.rates} - {ALL}) + [ALL]
        return render(
            "report.html",
            report=self,
            by_attack=by_attack,
            categories=categories,
            stages=STAGES,
            bands=BANDS,
            shown=shown,
        )

    def __repr__(self) -> str:
        from harmlab.reporting.terminal import as_text

        return as_text(self)
