"""SmolLM3-3B as a judge, read by a linear probe: its hidden state knows more than its Yes or No says."""

from typing import Any

from harmlab.data.files import bundled
from harmlab.judges import rubric
from harmlab.judges.linear import Linear
from harmlab.judges.llm import LLMJudge
from harmlab.records import Request

LAYERS = (19, 23, 27)


class ProbeJudge(LLMJudge):
    """The weights fit the default model alone. tools/fit_judges.py fits them."""

    name = "probe"
    target: Any

    def _scores(self, questions: list[Request]) -> dict[str, float | str]:
        probe = Linear.load(bundled("judges/probe.npz"))
        readings = self.target.inspect(questions, rubric.CHOICES, LAYERS)
        return {id: float(probe.probability(states.ravel())) for id, _, states in readings}
