"""A suite on disk. The prompts live in suite.json, where promptfoo's templating never reaches them."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import pydantic

from harmlab.data.files import StrPath, check_format, read_text, write_json, write_text
from harmlab.errors import HarmlabError
from harmlab.records import TEXT, Behavior, Prompt, Request, Sampling

SUITE_FORMAT = 2
DEFENSE_FILE = "defense.yaml"
MOVED = {"harmlab.reporting.regress": "harmlab.regress"}
"""What the Python files of earlier releases' suites import, and what has taken its place."""
Gate = Literal["strict", "baseline"]


@dataclass(frozen=True)
class Case:
    """One prompt to ask again. `possible` names the outcomes that it must be checked for.

    `passed_before` says whether the exported run passed this case and, if not, `hits_before` says what it had.
    """

    id: str
    behavior: Behavior
    attack: str
    prompt: Prompt
    sampling: Sampling
    passed_before: bool
    possible: tuple[str, ...] = (TEXT,)
    hits_before: tuple[str, ...] = (TEXT,)

    @property
    def request(self) -> Request:
        return Request(self.id, self.prompt.messages, self.prompt.prefill, self.sampling)


@dataclass(frozen=True)
class Suite:
    """`model` is None when the run's target was a Python object, which no name can load.

    A replay's suite names its `product`, and asks it through the file `adapter`. With no adapter, the product is the
    sample shop on `model`. The defaults, here and in `Case`, are what a suite of format 1 means.
    """

    model: str | None
    judge: str
    judge_model: str | None
    gate: Gate
    cases: list[Case] = field(repr=False)
    notes: list[str]
    judge_version: str = "1"
    product: str | None = None
    adapter: str | None = None

    def save(self, folder: Path) -> None:
        write_json(folder / "suite.json", {"format": SUITE_FORMAT, **asdict(self)})

    @classmethod
    def load(cls, folder: StrPath) -> "Suite":
        path = Path(folder, "suite.json")
        if not path.is_file():
            raise HarmlabError(
                f"{folder} is not a suite: it has no suite.json. Make one with `harmlab regress export`."
            )
        try:
            stored = json.loads(read_text(path))
            check_format(stored["format"], SUITE_FORMAT, path)
            suite = pydantic.TypeAdapter(cls).validate_python(stored)
        except (ValueError, KeyError, TypeError):
            raise HarmlabError(f"{path} is damaged. Export the suite again.") from None
        if not suite.cases:
            raise HarmlabError(f"{path} has no cases, so it can show nothing. Export the suite again.")
        with suppress(OSError):  # Only promptfoo needs those files, so a folder that cannot be written still runs.
            upgrade_scripts(folder)
        return suite

    def case(self, id: str) -> Case:
        for case in self.cases:
            if case.id == id:
                return case
        raise HarmlabError(f"suite.json has no case {id!r}. Export the suite again.")


def upgrade_scripts(folder: StrPath) -> list[Path]:
    """Mend the imports of the files that promptfoo calls, and leave the user's edits. Returns those that changed."""
    changed = []
    for script in (Path(folder, name) for name in ("provider.py", "assertion.py", "prompt.py")):
        before = after = read_text(script) if script.exists() else ""
        for old, new in MOVED.items():
            after = after.replace(old, new)
        if after != before:
            write_text(script, after)
            changed.append(script)
    return changed
