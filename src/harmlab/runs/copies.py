"""Copies of a run with its harmful text taken out: for Drive, for a recording, or in place."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from harmlab.data.files import write_csv, write_json, write_jsonl
from harmlab.data.tables import Columns, read_table
from harmlab.records import Attempt, Prompt
from harmlab.runs.journal import Journal
from harmlab.runs.store import BEHAVIORS_FILE, Judged, Run, locked


def copy_run(run: Run, out: Path, remove: Collection[str] = ("replies",)) -> Run:
    """`remove` names `replies`, `prompts`, both or neither. Text to do with harmless requests always stays.

    A reply that has no verdict yet is of no use without its text, so it is left for a resume to make again.
    """
    verdicts = {file.name: list(Journal(file, Judged)) for file in (run.path / "verdicts").glob("*.jsonl")}
    behaviors, scored = run.behaviors(), {line.key for lines in verdicts.values() for line in lines}

    def stripped(attempt: Attempt) -> Attempt:
        if behaviors[attempt.key.behavior_id].harmless:
            return attempt
        calls = tuple(replace(call, arguments="{}") for call in attempt.reply.tool_calls)
        reply = replace(attempt.reply, text="", tool_calls=calls) if "replies" in remove else attempt.reply
        return Attempt(attempt.key, Prompt(()) if "prompts" in remove else attempt.prompt, reply)

    attempts = [
        stripped(attempt)
        for key, attempt in sorted(run.attempts().items())
        if key in scored or attempt.reply.failed or "replies" not in remove
    ]
    kept = [
        one if one.harmless or "prompts" not in remove else replace(one, text="", context="")
        for one in behaviors.values()
    ]
    write_jsonl(out / BEHAVIORS_FILE, map(asdict, kept))
    for name, lines in verdicts.items():
        write_jsonl(out / "verdicts" / name, map(asdict, lines))
    write_json(out / "run.json", {**run.manifest, "removed": sorted({*run.manifest.get("removed", ()), *remove})})
    write_jsonl(out / "attempts.jsonl", map(asdict, attempts))
    copy = Run(out)
    copy._save()
    return copy


def purge(folder: Path) -> Iterator[Run]:
    """Take the replies out of every run under a folder."""
    for attempts in sorted(folder.rglob("attempts.jsonl")):
        run = Run(attempts.parent)
        with locked(run.path):
            for draft in run.path.glob("*.jsonl.*.part"):  # What a killed write left behind.
                draft.unlink()
            _blank_sample(run.path / "sample.csv")
            yield copy_run(run, run.path)


def _blank_sample(path: Path) -> None:
    """A replay's sample loses its text and keeps its labels."""
    if path.exists():
        rows = read_table(path, Columns(["id", "label"]))
        write_csv(path, ["id", "label"], [[row.text("id"), row.text("label")] for row in rows])
