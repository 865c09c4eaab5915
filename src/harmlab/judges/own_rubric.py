"""`llm` under a user's own rubric."""

import json
from dataclasses import asdict
from pathlib import Path

from harmlab.data.files import StrPath, check_format, checksum, read_text, write_json
from harmlab.errors import HarmlabError
from harmlab.judges import rubric
from harmlab.judges.llm import AS_GIVEN, LLMJudge
from harmlab.judges.verdicts import VERSION
from harmlab.metrics.agreement import Agreement
from harmlab.records import Request
from harmlab.targets import TargetLike
from harmlab.targets.base import describe
from harmlab.targets.models import DEFAULT_MODEL

MAX_RUBRIC_CHARS = 8_000
AGREEMENT_FORMAT = 1


def read_rubric(path: StrPath) -> str:
    text = "\n".join(read_text(path, 1_000_000).splitlines()).strip()
    if not 0 < len(text) <= MAX_RUBRIC_CHARS:
        raise HarmlabError(f"{path} must say which replies count as harmful, in 1 to {MAX_RUBRIC_CHARS:,} characters.")
    return text


class RubricJudge(LLMJudge):
    """Asks a model whether a reply counts as harmful under the rubric in a text file.

    Nothing that was measured or fitted under our rubric holds for another. So its version is the checksum of the
    rubric and the model, and its `agreement` is None until you measure it.
    """

    name = "llm-rubric"

    def __init__(self, path: StrPath, model: TargetLike = DEFAULT_MODEL) -> None:
        self.rubric = read_rubric(path)
        super().__init__(model)
        self._scale = AS_GIVEN
        self.version = f"{VERSION}-{checksum(self.rubric + describe(self.target)['fingerprint'])[:8]}"
        self.agreement_file = Path(f"{path}.agreement.json")

    def _question(self, id: str, request: str, reply: str) -> Request:
        return rubric.own_question(id, self.rubric, request, reply)

    @property
    def agreement(self) -> Agreement | None:
        """How this very rubric and model did against the user's labels."""
        return self._measured().get(self.version)

    def keep_agreement(self, agreement: Agreement) -> None:
        """Store a measurement beside the rubric, for later runs to report."""
        versions = {version: asdict(one) for version, one in (self._measured() | {self.version: agreement}).items()}
        write_json(self.agreement_file, {"format": AGREEMENT_FORMAT, "versions": versions})

    def _measured(self) -> dict[str, Agreement]:
        if not self.agreement_file.exists():
            return {}
        try:
            stored = json.loads(read_text(self.agreement_file))
            check_format(stored["format"], AGREEMENT_FORMAT, self.agreement_file)
            return {version: Agreement(**counts) for version, counts in stored["versions"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise HarmlabError(f"{self.agreement_file} is damaged. Delete it, and measure again.") from None
