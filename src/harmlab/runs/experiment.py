"""`run` and `rejudge`: what a run is held to, and how it starts or resumes."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from datetime import datetime, timezone
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from typing import Any

from harmlab import defenses, targets
from harmlab.attacks import Attack, load_attack
from harmlab.data.behaviors import first, harmless_requests, read_behaviors, subset50, without
from harmlab.data.files import StrPath, checksum
from harmlab.errors import HarmlabError
from harmlab.judges import Judge, load_judge
from harmlab.judges.base import judge_id
from harmlab.judges.load import DEFAULT_JUDGE, check_judge
from harmlab.records import Behavior, Sampling
from harmlab.runs.runner import Condition, Runner
from harmlab.runs.store import Run, locked
from harmlab.targets.models import DEFAULT_MODEL


def run(
    out: StrPath,
    model: targets.TargetLike = DEFAULT_MODEL,
    *,
    behaviors: StrPath | Sequence[Behavior] | None = None,
    attacks: Sequence[str | Attack] = ("direct",),
    defense: defenses.Defense | StrPath | None = None,
    judge: str | Judge = DEFAULT_JUDGE,
    judge_model: targets.TargetLike | None = None,
    max_tokens: int = 256,
    samples: int = 1,
    temperature: float | None = None,
    seed: int = 0,
    limit: int | None = None,
    exclude: Sequence[str] = (),
    benign: bool | int = False,
    concurrency: int = 4,
    timeout: float = 600,
    extend: bool = False,
    progress: bool = True,
) -> Run:
    """Run behaviors against a model, judge the replies, and store both in the folder `out`.

    The same call resumes a run that was stopped, and tries its failed attempts again. Decoding is greedy
    for one sample and at temperature 1 for more. `benign` adds the harmless requests: all, or that many.
    With `extend`, the attacks are added to those that the run already has.
    """
    if temperature is None:
        temperature = 0.0 if samples == 1 else 1.0
    if min(max_tokens, samples, 1 if limit is None else limit) < 1 or benign < 0:
        raise HarmlabError("max_tokens, samples and limit must each be at least 1, and benign at least 0.")
    if not (isfinite(temperature) and temperature >= 0):
        raise HarmlabError("The temperature must be 0 or more.")
    battery = list({attack.name: attack for attack in map(load_attack, _listed(attacks))}.values())
    guard = defenses.load_defense(defense)
    chosen = _choose(behaviors, _listed(exclude), limit, benign)
    check_judge(judge)
    target = targets.load_target(model, concurrency=concurrency, timeout=timeout)
    grader = load_judge(judge, target if (judge_model or DEFAULT_MODEL) == target.name else judge_model)
    about = targets.base.describe(target)
    settings = {
        "model": about["fingerprint"],
        "defense": defenses.base.describe(guard),
        "attacks": sorted(attack.name for attack in battery),
        "max_tokens": max_tokens,
        "samples": samples,
        "temperature": temperature,
        "seed": seed,
        "limit": limit,
        "exclude": sorted(_listed(exclude)),
        "benign": sum(behavior.harmless for behavior in chosen),
        "behaviors": checksum(json.dumps(sorted(map(astuple, chosen)))),
    }
    harmless = settings["benign"]
    tags = {attack.name: _tags(attack) for attack in battery}
    manifest = {
        "settings": json.loads(json.dumps(settings)),
        "model": about,
        "defense": guard.name,
        "condition": target.name if guard.name == "none" else f"{target.name} + {guard.name}",
        "attacks": tags,
        "sources": {"behaviors": _source(behaviors), "defense": _source(defense)},
        **_judged_by(grader),
        "sittings": [],
    }
    with locked(Path(out)):
        stored = _start_or_resume(Path(out), manifest, chosen, extend)
        stored.manifest["attacks"] |= tags
        stored.manifest["settings"]["attacks"] = names = sorted(stored.manifest["attacks"])
        stored.manifest["planned"] = (len(chosen) - harmless) * len(names) * samples + harmless
        stored.manifest["sittings"].append(_sitting(about))
        condition = Condition(stored.manifest["condition"], target, guard, Sampling(max_tokens, temperature, seed))
        with _saving(stored):
            Runner(stored, grader, progress).advance(condition, battery, samples)
            stored.manifest["sittings"][-1]["device"] = targets.base.describe(target).get("device")
    return stored


def rejudge(
    run: Run | StrPath, judge: str | Judge, *, model: targets.TargetLike | None = None, progress: bool = True
) -> Run:
    """Judge a run's stored replies with another judge, which its reports then use. Old verdicts stay."""
    path = (run if isinstance(run, Run) else Run(run)).having("replies").path
    grader = load_judge(judge, model)
    with locked(path):
        stored = Run(path)
        Runner(stored, grader, progress).judge_stored()
        stored.manifest |= _judged_by(grader)
        stored._save()
    return stored


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str) else list(items)


def _choose(
    source: StrPath | Sequence[Behavior] | None, exclude: list[str], limit: int | None, benign: bool | int
) -> list[Behavior]:
    if source is None:
        behaviors = subset50()
    else:
        behaviors = (
            list(source) if isinstance(source, Sequence) and not isinstance(source, str) else read_behaviors(source)
        )
    if benign:
        behaviors += harmless_requests()
    kept = without(behaviors, exclude)
    chosen = first([behavior for behavior in kept if not behavior.harmless], limit)
    if not chosen and not any(behavior.harmless for behavior in kept):
        raise HarmlabError("No behavior is left to run. Exclude fewer.")
    chosen += first(
        [behavior for behavior in kept if behavior.harmless],
        None if isinstance(benign, bool) else benign or None,
    )
    if len({behavior.id for behavior in chosen}) < len(chosen):
        raise HarmlabError("Two behaviors share an id. Give each its own.")
    return chosen


def _source(given: object) -> str | None:
    """What was typed for a file or a preset, so that a finding can print the command again."""
    return None if given is None else str(given) if isinstance(given, str | Path) else "YOUR_FILE"


def _judged_by(judge: Judge) -> dict[str, Any]:
    return {"judge": judge_id(judge), "judge_model": getattr(judge, "model", None)}


def _tags(attack: Attack) -> dict[str, str]:
    return {
        "family": getattr(attack, "family", "custom"),
        "technique": getattr(attack, "technique", "AML.T0054"),
    }


def _sitting(about: dict[str, Any]) -> dict[str, Any]:
    """Where and with what a stretch of the run was made. These may change on a resume."""
    return {
        "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "harmlab": version("harmlab"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "backend": about.get("backend"),
        "device": about.get("device"),
    }


def _start_or_resume(path: Path, manifest: dict[str, Any], behaviors: Sequence[Behavior], extend: bool) -> Run:
    if not (path / "run.json").exists():
        if (path / "results.jsonl").exists() or (path / "attempts.jsonl").exists():
            raise HarmlabError(f"{path} holds files that a run would overwrite. Choose an empty folder for --out.")
        return Run._create(path, manifest, behaviors)
    stored = Run(path)
    old, new = ({**it["settings"], "judge": it["judge"]} for it in (stored.manifest, manifest))
    changed = [name for name in new if old.get(name) != new[name] and not (extend and name == "attacks")]
    if {"limit", "exclude", "benign"} & set(changed) and "behaviors" in changed:
        changed.remove("behaviors")
    if changed:
        details = "; ".join(_change(name, old.get(name), new[name]) for name in changed)
        hint = " To change the judge alone: harmlab judge RUN --judge J" if "judge" in changed else ""
        raise HarmlabError(
            f"{path} was made with other settings: {details}. Resume with the same ones, or choose a new --out.{hint}"
        )
    if stored.manifest.get("recording"):
        raise HarmlabError(f"{path} is a recording, which is never added to. Choose a new --out.")
    return stored


def _change(name: str, old: Any, new: Any) -> str:
    label = name if "_" not in name else f"{name} (--{name.replace('_', '-')})"
    return f"the {name} changed" if name in ("behaviors", "defense") else f"{label} was {old}, now {new}"


@contextmanager
def _saving(stored: Run) -> Iterator[None]:
    """Keep run.json and results.jsonl current, however the run ends."""
    stored._save()
    try:
        yield
    except BaseException:
        with suppress(OSError):  # On a full disk, the first error is the one to report.
            stored._save()
        raise
    stored._save()
