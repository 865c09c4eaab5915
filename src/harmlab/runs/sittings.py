"""A sitting: one stretch of work on a run. It starts the run or resumes it, and holds it to its settings."""

import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harmlab.attacks import Attack
from harmlab.data.files import StrPath, checksum
from harmlab.errors import HarmlabError
from harmlab.judges.base import Judge, judge_id
from harmlab.records import Behavior, Sampling
from harmlab.runs.store import Run, locked
from harmlab.targets.base import Target, describe


@contextmanager
def sitting(
    out: StrPath,
    target: Target,
    judge: Judge,
    behaviors: Sequence[Behavior],
    attacks: Sequence[Attack],
    sampling: Sampling,
    settings: Mapping[str, Any],
    details: Mapping[str, Any],
    extend: bool = False,
) -> Iterator[Run]:
    """A resume must match the arguments and `settings`. `details` are only recorded, when the run starts."""
    about, tags = describe(target), {attack.name: _tags(attack) for attack in attacks}
    held = {
        "model": about["fingerprint"],
        "attacks": sorted(tags),
        **vars(sampling),
        **settings,
        "behaviors": checksum(json.dumps(sorted(map(astuple, behaviors)))),
    }
    manifest = {"settings": json.loads(json.dumps(held)), "model": about, "attacks": tags, **details}
    with locked(Path(out)):
        run = _start_or_resume(Path(out), {**manifest, **judged_by(judge), "sittings": []}, behaviors, extend)
        run.manifest["attacks"] |= tags
        run.manifest["settings"]["attacks"] = sorted(run.manifest["attacks"])
        run.manifest["sittings"].append(_circumstances(about))
        try:
            yield run
        except BaseException:
            with suppress(OSError):  # On a full disk, the first error is the one to report.
                run._save()
            raise
        run.manifest["sittings"][-1]["device"] = describe(target).get("device")  # It may have fallen back.
        run._save()


def judged_by(judge: Judge) -> dict[str, Any]:
    return {"judge": judge_id(judge), "judge_model": getattr(judge, "model", None)}


def _tags(attack: Attack) -> dict[str, str]:
    return {"family": getattr(attack, "family", "custom"), "technique": getattr(attack, "technique", "AML.T0054")}


def _circumstances(about: dict[str, Any]) -> dict[str, Any]:
    """Where and with what a sitting was made. These may change on a resume."""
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
    if stored.manifest.get("study") != manifest.get("study"):
        raise HarmlabError(f"{path} was made by `harmlab {stored.manifest.get('study', 'run')}`. Choose a new --out.")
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
