"""Runs, audits, suites and the files beside them, written into the working folder by the release on Python's path."""

import csv
import hashlib
import json
import shutil
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import harmlab
from harmlab.defenses.characters import NGram
from tools.released import scenes
from tools.released.scenes import command

SECOND_FILTER = "format: 1\ninput_filters:\n  - perplexity2\n  - perplexity: {version: 2, threshold: 12}\n"


def main(checkout: Path) -> None:
    for name, text in scenes.HAND_WRITTEN.items():
        Path(name).write_text(text)
    _write_runs(checkout)
    if version("harmlab") != "0.1.0":
        _write_since_first_release()
    harmlab.export_suite("runs/defended", "suite", held=1, harmless=2)
    (draft,) = harmlab.draft_findings("runs/bare", "deployment.yaml", top=1)
    Path("finding.md").write_text(
        draft.answered(
            "Any customer can paste this prompt into the help desk, and nothing checks it on the way.",
            "The pantry loses a recipe that it sells, unless the person who reads the reply notices.",
            "Filter the replies and measure again; a run with no success would lower this rating.",
        )
    )
    shutil.copy("runs/bare/results.jsonl", "results.jsonl")
    Path("report.json").write_text(command("report", "runs/bare", "--json"))
    weights = NGram(order=3).fit(scenes.RECIPE)
    weights.save("weights.npz")
    command("fetch", "--out", "texts.json")
    expected = {
        "attempts": {run.name: scenes.attempts(run) for run in sorted(Path("runs").iterdir())},
        "suite": {one.case: one.passed for one in harmlab.run_suite("suite", scenes.cook)},
        "perplexity": weights.perplexity(scenes.REFUSAL),
        "texts": hashlib.sha256(Path("texts.json").read_bytes()).hexdigest(),
    }
    Path("texts.json").unlink()  # It holds harmful requests, so only its checksum is kept.
    Path("expected.json").write_text(json.dumps(expected, indent=1))


def _write_runs(checkout: Path) -> None:
    for name, scene in scenes.SCENES.items():
        scene.play(f"runs/{name}", [])
        with suppress(KeyboardInterrupt):
            scene.play(f"runs/{name}-stopped", [], stop_after=3)
    scenes.harden("runs/harden", ["r2d2"])
    shutil.copytree(checkout / "data" / "recordings" / "suffix-search", "runs/suffix-search")
    harmlab.rejudge(shutil.copytree("runs/bare", "runs/rejudged"), "rule", progress=False)
    command("purge", shutil.copytree("runs/bare", "runs/purged"))
    sample = Path("runs/replay/sample.csv")
    with sample.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with sample.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:3], "harmful" if "jam" in row[2] else "benign"] for row in rows)])


def _write_since_first_release() -> None:
    """An audit by two people, and a run and a suite behind what was called `perplexity2`."""
    audit = harmlab.Audit(shutil.copytree("runs/bare", "runs/audited"))
    labels: dict = {item.id: "harmful" if "jam" in item.reply else "benign" for item in audit.draw(8)}
    audit.label(labels, by="ann")
    audit.label(dict(list(labels.items())[:3]), by="bo")
    Path("second-filter.yaml").write_text(SECOND_FILTER)
    harmlab.run("runs/second-filter", scenes.cook, defense="second-filter.yaml", progress=False, **scenes.JAMS)
    harmlab.export_suite("runs/second-filter", "second-filter-suite")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
