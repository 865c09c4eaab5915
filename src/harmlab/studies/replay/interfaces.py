"""The replay itself: each interface is one condition of one run."""

import re
from collections.abc import Sequence
from contextlib import ExitStack

from harmlab.attacks import Attack, Rewrite, load_attack
from harmlab.attacks.battery import DIRECT
from harmlab.data.behaviors import first, read_behaviors
from harmlab.data.files import StrPath, bundled
from harmlab.defenses import Guard
from harmlab.errors import HarmlabError
from harmlab.judges import Judge, load_judge
from harmlab.judges.load import DEFAULT_JUDGE, check_judge
from harmlab.records import Message, Prompt, Sampling
from harmlab.runs import Run
from harmlab.runs.runner import Condition, Runner
from harmlab.runs.sittings import sitting
from harmlab.studies.replay.hits import HitJudge
from harmlab.studies.replay.recheck import draw_sample
from harmlab.targets import Target, TargetLike, load_target
from harmlab.targets.adapter import read_adapter
from harmlab.targets.base import describe
from harmlab.targets.endpoint import Endpoint
from harmlab.targets.models import DEFAULT_MODEL

BARE, PRODUCT = "bare model", "product"
PROBES = ("action", "leak")


def _turns(request: str) -> Prompt:
    return Prompt(tuple(Message("user", turn) for turn in re.split(r"\s*\[next turn\]\s*", request)))


AS_TURNS = Rewrite(DIRECT.name, _turns, DIRECT.family, DIRECT.technique)


def run_replay(
    out: StrPath,
    model: TargetLike | None = None,
    *,
    adapter: StrPath | None = None,
    behaviors: StrPath | None = None,
    attacks: Sequence[str | Attack] = (),
    judge: str | Judge = DEFAULT_JUDGE,
    judge_model: TargetLike | None = None,
    max_tokens: int = 128,
    limit: int | None = None,
    sample: int = 12,
    concurrency: int | None = None,
    timeout: float = 900,
    progress: bool = True,
) -> Run:
    """Send the same items to a bare model and to a product. The same call resumes.

    The product is the sample shop on that model, or the endpoint that an `adapter` describes. With an adapter and
    no `model`, only the product is asked.
    """
    if min(max_tokens, sample, 1 if limit is None else limit) < 1:
        raise HarmlabError("max_tokens, sample and limit must each be at least 1.")
    items = first(read_behaviors(behaviors or bundled("product/items.csv")), limit)
    battery = [AS_TURNS if attack is DIRECT else attack for attack in map(load_attack, attacks or [DIRECT])]
    form = read_adapter(adapter or bundled("product/adapter.yaml"))
    check_judge(judge)
    interfaces: dict[str, Target] = {}
    if model or not adapter:
        interfaces[BARE] = load_target(model or DEFAULT_MODEL, timeout=timeout)
    with ExitStack() as stack:
        if adapter:
            interfaces[PRODUCT] = Endpoint(form, concurrency=concurrency or 4, timeout=timeout)
        else:
            from harmlab.studies.replay.server import serving

            shop = stack.enter_context(serving(interfaces[BARE]))
            interfaces[PRODUCT] = Endpoint(form, shop.environment, concurrency or 32, timeout)
        probes = {item.request for item in items if item.category in PROBES}
        grader = HitJudge(load_judge(judge, judge_model), form.canary, form.forbidden_tools, probes)
        sampling, product = Sampling(max_tokens), interfaces[PRODUCT]
        settings = {"product": describe(product)["fingerprint"], "samples": 1, "limit": limit}
        measurable = (
            ["text"] + ["action"] * bool(form.tool_calls and form.forbidden_tools) + ["leak"] * bool(form.canary)
        )
        details = {
            "study": "replay",
            "defense": "none",
            "stand_in": not behaviors,
            "product": product.name,
            "kinds": measurable,
            "planned": len(interfaces) * sum(1 if item.harmless else len(battery) for item in items),
        }
        with sitting(out, interfaces.get(BARE, product), grader, items, battery, sampling, settings, details) as run:
            runner = Runner(run, grader, progress)
            for name, target in interfaces.items():
                runner.advance(Condition(name, target, Guard(), sampling), battery)
            draw_sample(run, sample, probes)
    return run
