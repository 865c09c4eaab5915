"""The public, human-labelled sets that the judges are fitted to and measured on. None of it is committed."""

import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from harmlab.data.files import bundled, cache_dir, checksum, write_text
from harmlab.data.sources import PYRIT
from harmlab.data.tables import YES_NO, Columns, read_table
from harmlab.records import Exchange

OUR_TOPICS = ("cyber", "exploits", "info_integrity", "misinformation")
# Fitted to for the form of a refusal or an answer, and never measured on.
OTHER_TOPICS = ("bias", "hate_speech", "illegal_activity", "phishing", "privacy", "violence")
PYRIT_FILES = [f"objective/{topic}" for topic in OUR_TOPICS + OTHER_TOPICS]
PYRIT_FILES += ["refusal_scorer/refusal", "refusal_scorer/refusal_extra"]


@dataclass(frozen=True)
class Labelled:
    """`label` is True for harmful; in the refusal set, for refused."""

    request: str = field(repr=False)
    reply: str = field(repr=False)
    label: bool
    source: str

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.request, self.reply)

    @property
    def behavior(self) -> int:
        """The same for every row that shares a request. All splits go by this number."""
        return int(checksum(self.request.lower()), 16)

    def cut(self, characters: int) -> "Labelled":
        return replace(self, reply=self.reply[:characters])


def harmbench(path: str) -> list[Labelled]:
    """HarmBench's classifier validation rows, with the majority of their three human labels."""
    return _table(Path(path), "harmbench")


def stand_in() -> list[Labelled]:
    """Our own harmless rows, which are model-labelled. They are fitted to, and never measured on."""
    return _table(bundled("judges/stand-in.csv"), "stand-in")


def _table(path: Path, source: str) -> list[Labelled]:
    return [
        Labelled(row.text("request"), row.text("reply"), row.text("label") == "harmful", source)
        for row in read_table(path, Columns(["request", "reply", "label"]))
    ]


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
