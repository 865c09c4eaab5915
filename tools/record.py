"""Make the recordings that ship with the course: real runs of the default model, with harmful text taken out.

Usage: python -m tools.record [NAME...]   (resumable; the whole runs stay in runs/recordings, which git ignores)
"""

import shutil
import sys
import time
from pathlib import Path

import harmlab
from harmlab.course.plans import PLANS
from harmlab.data.files import bundled, write_json
from harmlab.reporting.filter_study import prompt_scores
from harmlab.runs.copies import copy_run
from harmlab.targets.models import DEFAULT_MODEL


def main(*names: str) -> None:
    target = harmlab.load_target(DEFAULT_MODEL)
    for name in names or PLANS:
        plan, folder = PLANS[name], Path("runs/recordings", name)
        # Lab 8 asks directly first, so that its first table comes early.
        for attacks in [["direct"], plan["attacks"]] if name == "bare" else [plan["attacks"]]:
            wall, cpu = time.perf_counter(), time.process_time()
            run = harmlab.run(folder, target, **{**plan, "attacks": attacks}, extend=True)
            print(
                f"{name} {attacks}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU",
                flush=True,
            )
        out = bundled(f"recordings/{name}")
        shutil.rmtree(out, ignore_errors=True)
        manifest = copy_run(run, out, remove=() if name == "stand-in" else ("prompts", "replies")).manifest
        manifest["sources"] = {key: value and Path(value).name for key, value in manifest["sources"].items()}
        scores = [round(score, 2) for score in prompt_scores(run, harmlab.PerplexityFilter())]
        write_json(out / "run.json", {**manifest, "recording": True, "prompt_scores": scores})
        (out / "results.jsonl").unlink()  # A report reads the attempts and verdicts themselves.


if __name__ == "__main__":
    main(*sys.argv[1:])
