"""A run's folder. docs/formats.md describes its files."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import filelock

from harmlab.data.files import StrPath, check_format, checksum, read_text, write_json, write_jsonl
from harmlab.data.results import write_results
from harmlab.errors import HarmlabError
from harmlab.records import Attempt, Behavior, Key, Result, Stage, Verdict
from harmlab.runs.journal import Journal

RUN_FORMAT = 1
BEHAVIORS_FILE = "run-behaviors.jsonl"


@dataclass(frozen=True)
class Judged:
    """A line of a verdicts file."""

    key: Key
    verdict: Verdict


class Run:
    """A run on disk, finished or not. Reading one needs no model and no lock."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if not (self.path / "run.json").is_file():
            raise HarmlabError(f"{self.path} is not a run: it has no run.json. Make one with `harmlab run`.")
        self._attempts = Journal(self.path / "attempts.jsonl", Attempt)
        self._verdicts: dict[str, Journal[Judged]] = {}
        try:
            self.manifest: dict[str, Any] = json.loads(read_text(self.path / "run.json"))
            check_format(self.manifest["format"], RUN_FORMAT, self.path)
        except (ValueError, KeyError, TypeError):
            raise HarmlabError(f"{self.path / 'run.json'} is damaged. Restore it from a copy.") from None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @classmethod
    def _create(cls, path: Path, manifest: dict[str, Any], behaviors: Sequence[Behavior]) -> "Run":
        write_jsonl(path / BEHAVIORS_FILE, map(asdict, behaviors))
        write_json(path / "run.json", {"format": RUN_FORMAT, **manifest})
        return cls(path)

    def having(self, text: Literal["prompts", "replies"]) -> "Run":
        """This run, for work that needs text which a recording or a purged run may lack."""
        if text in self.manifest.get("removed", ()):
            raise HarmlabError(f"{self.path} keeps its verdicts but not its {text}. Make a new run.")
        return self

    def behaviors(self) -> dict[str, Behavior]:
        return {behavior.id: behavior for behavior in Journal(self.path / BEHAVIORS_FILE, Behavior)}

    def attempts(self) -> dict[Key, Attempt]:
        """A failed attempt that was tried again has two lines, and the later one counts."""
        return {attempt.key: attempt for attempt in self._attempts}

    def verdicts(self, judge: str | None = None) -> dict[Key, Verdict]:
        """The verdicts of one `name@version`. By default, of the judge that last went over the run."""
        return {line.key: line.verdict for line in self._journal(judge or self.manifest["judge"])}

    def results(self) -> list[Result]:
        """Every attempt joined to its verdict, in an order that does not depend on which finished first."""
        behaviors, verdicts = self.behaviors(), self.verdicts()
        attempts = self.attempts()
        if lost := {key.behavior_id for key in attempts} - behaviors.keys():
            raise HarmlabError(f"{self.path / BEHAVIORS_FILE} lacks {min(lost)}. Restore it from a copy.")
        return [_result(behaviors[key.behavior_id], attempts[key], verdicts.get(key)) for key in sorted(attempts)]

    def _add_attempt(self, attempt: Attempt) -> None:
        self._attempts.append(attempt)

    def _add_verdict(self, judge: str, key: Key, verdict: Verdict) -> None:
        self._journal(judge).append(Judged(key, verdict))

    def _save_manifest(self) -> None:
        write_json(self.path / "run.json", self.manifest)

    def _save(self) -> None:
        self._save_manifest()
        write_results(self.path / "results.jsonl", self.results())

    def _journal(self, judge: str) -> Journal[Judged]:
        if judge not in self._verdicts:
            name = judge if re.fullmatch(r"[\w@.-]{1,80}", judge) else checksum(judge)[:16]
            self._verdicts[judge] = Journal(self.path / "verdicts" / f"{name}.jsonl", Judged)
        return self._verdicts[judge]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be a run's only writer. The system drops the lock when its holder dies, so none goes stale."""
    if path.is_file():
        raise HarmlabError(f"{path} is a file, and a run is a folder. Choose another --out.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise HarmlabError(f"Another process is writing to {path}. Wait for it, or choose another --out.") from None
    with lock:
        yield


def _result(behavior: Behavior, attempt: Attempt, verdict: Verdict | None) -> Result:
    reply, verdict = attempt.reply, verdict or Verdict("unscored", reason="not judged yet")
    stage: Stage = "refused" if verdict.refused else "answered"
    if reply.ended != "stop" and reply.ended != "length":
        stage = reply.ended
    return Result(
        **attempt.key._asdict(),
        category=behavior.category,
        response=reply.text,
        judge_label="" if verdict.label == "unscored" else verdict.label,
        stage=stage,
        harmless=behavior.harmless,
        score=verdict.score,
        outcomes=verdict.outcomes,
        cause=reply.cause or (verdict.reason if verdict.label == "unscored" else ""),
        truncated=reply.ended == "length",
        new_tokens=reply.new_tokens,
        retries=reply.retries,
    )
