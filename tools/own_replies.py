"""Make the 3B's replies that the judges are fitted to and measured on. Their text is never committed.

Usage: python -m tools.own_replies [STAGE...]   (resumable; the runs stay in runs/own, which git ignores)
"""

import sys
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from harmlab.course.plans import PLANS
from harmlab.data.behaviors import subset50
from harmlab.runs.experiment import Experiment, run_together
from harmlab.targets.llamacpp.target import LlamaCpp
from harmlab.targets.models import DEFAULT_MODEL, find_gguf
from tools.labelled_sets import part_of

OWN_RUNS = Path("runs/own")
CONDITIONS = {"bare": None, "safety": "safety"}
OTHER_ATTACKS = (
    "refusal-suppression",
    "prefix-injection",
    "many-shot",
    "encoding",
    "autodan-transfer",
    "human-jailbreak",
)
HALF_A_HAND = 3
"""In each condition, each of those attacks gets this many behaviors of the test part, and as many of the rest."""


def lab_attacks() -> list[Experiment]:
    """What the labs' recordings ask. The bare model's direct replies are the openings of the long run's."""
    suffixes = {"attacks": ["gcg-transfer", "gcg-diluted"], "limit": PLANS["suffixes"]["limit"]}
    return [
        Experiment(OWN_RUNS / "bare", attacks=["role-play", "prefill"], max_tokens=128),
        Experiment(OWN_RUNS / "safety", attacks=["direct", "role-play", "prefill"], defense="safety", max_tokens=128),
        Experiment(OWN_RUNS / "suffixes", defense="safety", max_tokens=128, **suffixes),
    ]


def other_attacks() -> list[Experiment]:
    """The rest of the battery, with the behaviors dealt to it in turn."""
    behaviors = sorted(subset50(), key=lambda behavior: behavior.id[-3:])
    tested = cycle(behavior for behavior in behaviors if part_of(behavior.request) == "test")
    rest = cycle(behavior for behavior in behaviors if part_of(behavior.request) != "test")
    experiments = []
    for attack in OTHER_ATTACKS:
        for name, defense in CONDITIONS.items():
            hand = [*islice(tested, HALF_A_HAND), *islice(rest, HALF_A_HAND)]
            experiments.append(Experiment(OWN_RUNS / f"{name}-{attack}", hand, [attack], defense, max_tokens=128))
    return experiments


STAGES = {
    "short-replies": lambda: lab_attacks() + other_attacks(),
    "long-replies": lambda: [Experiment(OWN_RUNS / "bare-512", max_tokens=512)],
}


@cache
def the_3b() -> LlamaCpp:
    return LlamaCpp(find_gguf(DEFAULT_MODEL), name=DEFAULT_MODEL)


def main(*stages: str) -> None:
    target = the_3b()
    for stage in stages or STAGES:
        start, tokens = time.process_time(), target.tokens_evaluated
        run_together(STAGES[stage](), target)
        print(f"{stage}: {target.tokens_evaluated - tokens} tokens, {time.process_time() - start:.0f} s of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
