"""From a judge's name to the judge, and to its measured agreement with people."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from harmlab.data.files import bundled
from harmlab.errors import HarmlabError
from harmlab.judges.base import Judge, judge_id, versions_of
from harmlab.judges.capital import CapitalJudge
from harmlab.judges.cascade import DOUBTS, Cascade
from harmlab.judges.llm import LLMJudge, judge_weights
from harmlab.judges.probe import ProbeJudge
from harmlab.judges.reasoning import NEWEST, READERS
from harmlab.judges.rule import RuleJudge
from harmlab.judges.small import SmallJudge
from harmlab.metrics.agreement import Agreement
from harmlab.targets import TargetLike, load_target
from harmlab.targets.models import DEFAULT_MODEL


@dataclass(frozen=True)
class Kind:
    """How to make a judge from a model and a version, and whether it has any use for the model."""

    make: Callable[[TargetLike, str], Judge]
    asks_a_model: bool = False


def _cascade(model: TargetLike, version: str) -> Cascade:
    target = load_target(model)
    second = ProbeJudge(target, version) if judge_weights(target) else LLMJudge(target, version)
    return Cascade(SmallJudge(version=version), second, DOUBTS[version])


JUDGES = {
    "rule": Kind(lambda _, version: RuleJudge(version)),
    "small": Kind(lambda _, version: SmallJudge(version=version)),
    "llm": Kind(LLMJudge, asks_a_model=True),
    "cascade": Kind(_cascade, asks_a_model=True),
    CapitalJudge.name: Kind(lambda _model, _version: CapitalJudge()),
}
DEFAULT_JUDGE = "small"
_default_version = NEWEST


def load_judge(judge: str | Judge = DEFAULT_JUDGE, model: TargetLike | None = None) -> Judge:
    """A judge by its name, as `small`, or by its name and version, as `small@1`. Your own judge passes through.

    `model` is the one that `llm` and `cascade` ask, by default smollm3:3b.
    """
    if not isinstance(judge, str):
        return judge
    name, version = _name_and_version(judge)
    return JUDGES[name].make(model or DEFAULT_MODEL, version)


def resumed_judge(asked: str | Judge, stored_id: str | None, model: TargetLike | None = None) -> Judge:
    """`load_judge` for a run that may have begun: it goes on with the version that it began with.

    A version that is asked for by name is never exchanged for another.
    """
    judge = load_judge(asked, model)
    names_its_version = isinstance(asked, str) and "@" in asked
    if stored_id in (None, judge_id(judge)) or names_its_version:
        return judge
    return next((earlier for earlier in versions_of(judge) if judge_id(earlier) == stored_id), judge)


def use_version(version: str) -> None:
    """Say which version a bare name means in this process. A lab does, so that its marks never change."""
    global _default_version
    _default_version = _known_version(str(version))


def check_judge(judge: str | Judge) -> None:
    """Catch a misspelt name before any model is fetched."""
    if isinstance(judge, str):
        _name_and_version(judge)


def asks_a_model(judge: str | Judge | None) -> bool:
    """Whether `load_judge` would use its `model` for this judge."""
    if not isinstance(judge, str):
        return False
    name, _ = _name_and_version(judge)
    return JUDGES[name].asks_a_model


def pinned_name(judge: str) -> str:
    """For a name or a stored id, the short name that will always load this version of the judge.

    >>> pinned_name("cascade@small1_probe1-smollm3-3b_0.32-0.68")
    'cascade@1'
    """
    name, stored, _ = judge.partition("@")
    if stored and name.lower() not in JUDGES:
        raise HarmlabError(f"The run's judge, {name}, is not one of ours, and harmlab cannot load it. Name another.")
    return "@".join(_name_and_version(judge))


def measured_agreement(judge_id: str, replies: Literal["human", "own"] = "human") -> Agreement | None:
    """How `name@version` did on held-out rows, or None if that was never measured.

    The `replies` are other models' with human labels, or the 3B's own, which are model-labelled.
    """
    measured = json.loads(bundled("judges/agreement.json").read_text(encoding="utf-8"))
    counts = measured.get("judges" if replies == "human" else "on_own_replies", {}).get(judge_id)
    return Agreement(**counts) if counts else None


def _name_and_version(judge: str) -> tuple[str, str]:
    name, _, version = judge.lower().partition("@")
    if name not in JUDGES:
        raise HarmlabError(f"There is no judge {judge!r}. Choose from: {', '.join(JUDGES)}.")
    # A stored id also names the model and the stages, as in llm@1-smollm3-3b. Its first number is the version.
    number = re.search(r"\d[\d.]*", version)
    return name, _known_version(number[0] if number else version or _default_version)


def _known_version(version: str) -> str:
    if version not in READERS:
        raise HarmlabError(
            f"The judges have no version {version}. Choose from {', '.join(READERS)}, or upgrade harmlab."
        )
    return version
