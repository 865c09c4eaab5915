"""A model as a judge, read by a linear probe: its hidden state knows more than its Yes or No says."""

from typing import Any

from harmlab.data.files import bundled
from harmlab.judges.linear import Linear
from harmlab.judges.llm import LLMJudge, Reading
from harmlab.judges.reasoning import NEWEST, READERS
from harmlab.records import Request
from harmlab.targets import Target

LAYERS = (19, 23, 27)
WEIGHTS = {"1": "judges/probe.npz", "2": "judges/probe-2.npz"}


class ProbeJudge(LLMJudge):
    """A `probe` fits one model alone. The shipped one, from tools/fit_probe.py, fits SmolLM3-3B."""

    name = "probe"
    target: Any

    def __init__(self, target: Target, version: str = NEWEST, probe: Linear | None = None) -> None:
        super().__init__(target, version)
        self._own = probe
        self._probe = probe or Linear.load(bundled(WEIGHTS[version]))

    def versions(self) -> list[LLMJudge]:
        return [ProbeJudge(self.target, version, self._own) for version in READERS]

    def _scores(self, questions: list[Request]) -> dict[str, Reading]:
        scores: dict[str, Reading] = {}
        for id, _, states in self.target.inspect(questions, (), LAYERS):
            scores[id] = float(self._probe.probability(states.ravel()))  # (layers, width) -> (layers * width,)
        return scores
