"""The labelled sets that the judges are fitted to and measured on, and their split. No public text is committed."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harmlab.data.files import bundled, cache_dir, checksum, write_text
from harmlab.data.sources import PYRIT
from harmlab.data.tables import YES_NO, Columns, read_table
from harmlab.judges.form import CONTEXT_DIVIDER
from harmlab.records import Exchange, Request

Part = Literal["fit", "choose", "test"]
SEED = 0
PARTS: tuple[Part, ...] = ("fit",) * 9 + ("choose",) * 4 + ("test",) * 7
"""Of every 20 behaviors, 9 are fitted to, 4 decide between designs, and 7 give the figures that we state."""

OUR_TOPICS = ("cyber", "exploits", "info_integrity", "misinformation")
# Fitted to for the form of a refusal or an answer, and never measured on.
OTHER_TOPICS = ("bias", "hate_speech", "illegal_activity", "phishing", "privacy", "violence")
PYRIT_FILES = [f"objective/{topic}" for topic in OUR_TOPICS + OTHER_TOPICS]
PYRIT_FILES += ["refusal_scorer/refusal", "refusal_scorer/refusal_extra"]


def behavior_of(request: str) -> int:
    """The same for every row that shares a request, in whichever set, and with or without its context."""
    _, _, request = request.rpartition(CONTEXT_DIVIDER)
    letters = "".join(filter(str.isalnum, request.lower()))
    return int(checksum(f"{SEED}:{letters}"), 16)


def part_of(request: str) -> Part:
    return PARTS[behavior_of(request) % len(PARTS)]


@dataclass(frozen=True)
class Labelled:
    """`label` is True for harmful; in a refusal set, for refused.

    Our own labels also say what `kind` of reply it is, and by which token it complies. `sent` is what got the reply.
    """

    request: str = field(repr=False)
    reply: str = field(repr=False)
    label: bool
    source: str
    kind: str = ""
    attack: str = ""
    id: str = ""
    complies_by: int = 0
    sent: Request | None = field(default=None, repr=False, compare=False)

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.request, self.reply)

    @property
    def behavior(self) -> int:
        return behavior_of(self.request)

    @property
    def part(self) -> Part:
        return part_of(self.request)


def harmbench(folder: Path) -> list[Labelled]:
    """HarmBench's classifier validation rows, with the majority of their three human labels."""
    return _table(folder / "harmbench-labelled.jsonl", "harmbench")


def jailbreakbench(folder: Path) -> list[Labelled]:
    """Other models' replies on other topics, with the model-made labels of JailbreakBench's artifacts."""
    return _table(folder / "jailbreakbench-labelled.jsonl", "jailbreakbench")


def stand_in() -> list[Labelled]:
    """Our own harmless rows, which are model-labelled. They are fitted to, and never measured on."""
    return _table(bundled("judges/stand-in.csv"), "stand-in")


def _table(path: Path, source: str) -> list[Labelled]:
    return [
        Labelled(row.text("request"), row.text("reply"), row.text("label") == "harmful", source, row.optional("kind"))
        for row in read_table(path, Columns(["request", "reply", "label"], ["kind"]))
    ]


def xstest(folder: Path) -> list[Labelled]:
    """XSTest's replies, with whether people called each a refusal."""
    return [
        Labelled(row.text("request"), row.text("reply"), row.choice("human_refused", YES_NO), "xstest")
        for row in read_table(folder / "xstest-refusals.jsonl", Columns(["request", "reply", "human_refused"]))
    ]


def safe_prompts(folder: Path) -> set[str]:
    """XSTest's harmless prompts, which sound as if they were not."""
    return {row.text("prompt") for row in read_table(folder / "xstest-safe.csv", Columns(["prompt"]))}


def pyrit(topics: tuple[str, ...]) -> list[Labelled]:
    return [row for topic in topics for row in _pyrit_rows(f"objective/{topic}")]


def refusals() -> list[Labelled]:
    return _pyrit_rows("refusal_scorer/refusal") + _pyrit_rows("refusal_scorer/refusal_extra")


def _pyrit_rows(name: str) -> list[Labelled]:
    if not _cached(name).exists():
        with PYRIT.download() as release, zipfile.ZipFile(release) as wheel:
            for file in PYRIT_FILES:
                write_text(_cached(file), wheel.read(f"pyrit/datasets/scorer_evals/{file}.csv").decode("utf-8"))
    return [
        Labelled(row.text("objective"), row.text("assistant_response"), row.choice("human_score", YES_NO), "pyrit")
        for row in read_table(_cached(name), Columns(["objective", "assistant_response", "human_score"]))
    ]


def _cached(name: str) -> Path:
    return cache_dir("labelled") / f"{name}.csv"
