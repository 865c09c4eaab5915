"""Fit version 2 of the probe and of `llm`'s scale, and measure the judges that ask the 3B.

Usage: python -m tools.fit_probe choose|test HARMBENCH_LABELLED.jsonl

The parts are those of tools.fit_judges, which comes first. The 3B's readings take about an hour on two cores, and
are kept, so this can be stopped and started again. To spare time, the probe is fitted to only some of our replies.
"""

import sys
from collections.abc import Sequence

import numpy as np

from harmlab.data.files import bundled
from harmlab.judges import Cascade, LLMJudge, llm, probe
from harmlab.judges.base import judge_id
from harmlab.judges.cascade import DOUBTS
from harmlab.judges.linear import Linear
from harmlab.judges.probe import ProbeJudge
from harmlab.metrics.intervals import Share
from tools.fit_judges import fit_both_smalls
from tools.fitting import fit_dense
from tools.labelled_sets import Labelled
from tools.material import FITTED_PARTS, Material
from tools.measuring import measure, scores_of
from tools.readings import Reader

STRENGTHS = {"1": 0.01, "2": 0.001}


class RefittedLLM(LLMJudge):
    def __init__(self, reader: Reader, version: str, scale: Linear) -> None:
        super().__init__(reader, version)
        self._scale = scale


def main(part: str, harmbench: str) -> None:
    material, reader = Material.load(part, harmbench), Reader()
    human = material.fitted(material.human)
    own = [row for row in material.fitted(material.own) if row.tokens == 128 and row.id.startswith("bare")]
    # Odds take a whole pass through the model, and two numbers need few rows.
    few = [row for row in human if row.part == FITTED_PARTS[part][-1]]
    scale = fit_dense(reader.odds(few), _labels(few), strength=1.0)
    probes = {
        version: fit_dense(reader.states(rows), _labels(rows), STRENGTHS[version])
        for version, rows in {"1": human, "2": human + own}.items()
    }
    if part == "test":
        scale.save(bundled(llm.SCALES["2"]))
        probes["2"].save(bundled(probe.WEIGHTS["2"]))

    first_probe, second_probe = (ProbeJudge(reader, version, weights) for version, weights in probes.items())
    first_small, second_small = fit_both_smalls(material)
    cascades = Cascade(first_small, first_probe, DOUBTS["1"]), Cascade(second_small, second_probe, DOUBTS["2"])
    by_odds = RefittedLLM(reader, "1", scale), RefittedLLM(reader, "2", scale)
    measure([by_odds, (first_probe, second_probe), cascades], material)

    for cascade in cascades:
        for rows in (material.held(material.human), material.held(material.own)):
            cascade.escalated = 0
            scores_of(cascade, rows)
            print(f"{judge_id(cascade)} escalates {Share.of(cascade.escalated, len(rows))}")


def _labels(rows: Sequence[Labelled]) -> np.ndarray:
    return np.array([row.label for row in rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
