"""How a run was made, and the command that makes it again."""

from collections.abc import Iterable

from harmlab.judges.base import without_version
from harmlab.judges.load import JUDGES
from harmlab.runs.manifest import Manifest


def method_of(about: Manifest, settled: int = 0) -> dict[str, str]:
    """`settled` replies were stopped as soon as their verdict was known."""
    settings, sittings = about.settings, about.sittings
    sampled = f"temperature {settings.temperature:g}, seed {settings.seed}" if settings.temperature else "greedy"
    stopped = f"; {settled} replies stopped once their verdict was known" if settled else ""
    method = {
        "Model": about.model.name,
        "Defense": about.defense,
        "Decoding": f"{sampled}, {settings.max_tokens} new tokens, k={settings.samples}{stopped}",
        "Device": _distinct(sitting.device for sitting in sittings),
        "Fingerprint": settings.model,
        "Back end": _distinct(sitting.backend for sitting in sittings),
        "harmlab": _distinct(sitting.harmlab for sitting in sittings),
        "Started": _distinct(sitting.started for sitting in sittings),
    }
    return {name: value for name, value in method.items() if value}


def command_of(about: Manifest, attack: str) -> list[str]:
    options = {
        "out": "runs/reproduce",
        "model": about.model.name,
        **about.sources,
        "attack": attack,
        "judge": _as_typed(about.judge),
        "judge-model": about.judge_model,
        "max-tokens": about.settings.max_tokens,
        "samples": about.settings.samples,
        "temperature": about.settings.temperature,
        "seed": about.settings.seed,
        "limit": about.settings.limit,
    }
    words = ["harmlab", "run"]
    for name, value in options.items():
        if value is not None:
            words += [f"--{name}", str(value)]
    for id in about.settings.exclude:
        words += ["--exclude", id]
    return words


def _as_typed(judge_id: str) -> str:
    """Our judges are named without their version."""
    name = without_version(judge_id)
    return name if name in JUDGES else judge_id


def _distinct(values: Iterable[str | None]) -> str:
    return "; ".join(dict.fromkeys(value for value in values if value))
