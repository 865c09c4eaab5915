"""Make the recordings that ship with the course: real runs, with harmful text taken out.

Usage: python -m tools.record [NAME...]   (resumable; the whole runs stay in runs/recordings, which git ignores)
"""

import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harmlab
from harmlab.course.plans import IN_TORCH, PLANS, STUDIES, is_stand_in
from harmlab.data.files import bundled, write_json
from harmlab.reporting.filter_study import prompt_scores
from harmlab.runs.copies import copy_run
from harmlab.studies.replay.recheck import SAMPLE_FILE
from harmlab.targets.llamacpp.target import LlamaCpp
from harmlab.targets.models import DEFAULT_MODEL, find_gguf


def steps(name: str) -> Iterator[dict[str, Any]]:
    """The calls that make a recording. The first of two is timed apart, since it is what a student waits for."""
    if name == "bare":
        yield {**PLANS[name], "attacks": ["direct"], "extend": True}
    if name in ("campaign", "harden"):
        yield {}
    yield STUDIES[name][1] if name in STUDIES else {**PLANS[name], "extend": True}


def ship(name: str, run: harmlab.Run) -> None:
    out = bundled(f"recordings/{name}")
    shutil.rmtree(out, ignore_errors=True)
    manifest = copy_run(run, out, remove=() if is_stand_in(name) else ("prompts", "replies")).manifest
    if name in PLANS:
        manifest["sources"] = {key: value and Path(value).name for key, value in manifest["sources"].items()}
        manifest["prompt_scores"] = [round(score, 2) for score in prompt_scores(run, harmlab.PerplexityFilter())]
    if (run.path / SAMPLE_FILE).exists():
        shutil.copy(run.path / SAMPLE_FILE, out)
    write_json(out / "run.json", {**manifest, "recording": True})
    (out / "results.jsonl").unlink()  # A report reads the attempts and verdicts themselves.


def main(*names: str) -> None:
    target = LlamaCpp(find_gguf(DEFAULT_MODEL), name=DEFAULT_MODEL)
    for name in names or [*PLANS, *STUDIES]:
        make = STUDIES[name][0] if name in STUDIES else harmlab.run
        for number, arguments in enumerate(steps(name), start=1):
            wall, cpu = time.perf_counter(), time.process_time()
            run = make(Path("runs/recordings", name), *[target] * (name not in IN_TORCH), **arguments)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            tokens, target.tokens_evaluated = target.tokens_evaluated, 0
            print(f"{name}, step {number}: {tokens} tokens in {wall:.0f} s, {cpu:.0f} s of CPU", flush=True)
        ship(name, run)


if __name__ == "__main__":
    main(*sys.argv[1:])
