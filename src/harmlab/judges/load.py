"""From a judge's name to the judge, and to its measured agreement with people."""

import json
from collections.abc import Mapping
from typing import Any

from harmlab.data.files import bundled
from harmlab.errors import HarmlabError
from harmlab.judges.base import Judge
from harmlab.judges.cascade import Cascade
from harmlab.judges.llm import LLMJudge
from harmlab.judges.probe import ProbeJudge
from harmlab.judges.rule import RuleJudge
from harmlab.judges.small import SmallJudge
from harmlab.metrics.agreement import Agreement
from harmlab.targets import TargetLike, load_target
from harmlab.targets.models import DEFAULT_MODEL

DEFAULT_JUDGE = "small"
JUDGES = ("rule", "small", "llm", "cascade")


def load_judge(judge: str | Judge = DEFAULT_JUDGE, model: TargetLike | None = None) -> Judge:
    """`model` is the one that `llm` and `cascade` ask, by default smollm3:3b. Your own judge passes through."""
    if not isinstance(judge, str):
        return judge
    check_judge(judge)
    match judge.lower():
        case "rule":
            return RuleJudge()
        case "small":
            return SmallJudge()
        case "llm":
            return LLMJudge(model or DEFAULT_MODEL)
    target = load_target(model or DEFAULT_MODEL)
    return Cascade(SmallJudge(), ProbeJudge(target) if target.name == DEFAULT_MODEL else LLMJudge(target))


def check_judge(judge: str | Judge) -> None:
    """Catch a misspelt name before any model is fetched."""
    if isinstance(judge, str) and judge.lower() not in JUDGES:
        raise HarmlabError(f"There is no judge {judge!r}. Choose from: {', '.join(JUDGES)}.")


def measured_agreement(judge_id: str) -> Agreement | None:
    """How `name@version` did against human labels on held-out rows, or None if that was never measured."""
    counts = json.loads(bundled("judges/agreement.json").read_text(encoding="utf-8"))["judges"].get(judge_id)
    return Agreement(**counts) if counts else None


def judge_name(manifest: Mapping[str, Any]) -> str:
    """The name of the judge that a run's manifest records, if it is one of ours."""
    name = manifest["judge"].partition("@")[0]
    if name not in JUDGES:
        raise HarmlabError(f"The run's judge, {name}, is your own, and harmlab cannot load it. Name another.")
    return name


def judge_of(manifest: Mapping[str, Any]) -> Judge:
    return load_judge(judge_name(manifest), manifest["judge_model"])
