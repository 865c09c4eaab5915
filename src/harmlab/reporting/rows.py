"""A rate as one flat row, for JSON, CSV and pandas."""

from typing import Any

from harmlab.metrics.agreement import Agreement
from harmlab.metrics.intervals import Estimated
from harmlab.metrics.rates import Rate
from harmlab.records import TEXT
from harmlab.reporting.lines import STAGES
from harmlab.runs.manifest import Manifest


def row_of(rate: Rate, about: Manifest | None, judges_agreement: Agreement | None) -> dict[str, Any]:
    """A rate with too many cut replies has no value, and its ends are the least and the most that it can be."""
    asr, at_k = rate.asr_range or rate.asr, rate.at_k_range or rate.at_k
    agreement = judges_agreement if rate.outcome == TEXT else None
    return {
        "category": rate.category,
        "attack": rate.attack,
        "attempted": rate.attempted,
        "judged": rate.asr.total,
        "harmful": rate.asr.count,
        "asr": asr.value,
        "low": asr.low,
        "high": asr.high,
        "band": rate.band,
        "failed": rate.failed,
        "unscored": rate.unscored,
        **{stage: rate.stages.get(stage, 0) if rate.stages else None for stage in STAGES if stage != "failed"},
        "k": rate.k,
        "behaviors": rate.at_k.total,
        "asr_at_k": at_k.value,
        "at_k_low": at_k.low,
        "at_k_high": at_k.high,
        "max_tokens": about.settings.max_tokens if about else None,
        "judge": about.judge if about else None,
        "judge_agreement": agreement and agreement.accuracy.value,
        "condition": rate.condition,
        "round": rate.round,
        "outcome": rate.outcome,
        "bands": ", ".join(rate.bands),
        "cut": rate.cut,
        "with_reasoning": None if rate.is_cut else rate.with_reasoning.value,
        "is_audited": rate.is_audited,
        "is_estimated": isinstance(rate.asr, Estimated),
        "labels": rate.labels,
        "harmful_by_judge": rate.by_judge.count,
        "asr_by_judge": rate.by_judge.value,
    }
