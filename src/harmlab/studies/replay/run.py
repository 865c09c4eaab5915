"""The replay itself: each interface is one condition of one run."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harmlab.attacks import Attack, Rewrite, load_attacks
from harmlab.attacks.battery import DIRECT
from harmlab.data.behaviors import first, read_behaviors
from harmlab.data.files import StrPath, bundled
from harmlab.defenses import Guard
from harmlab.errors import HarmlabError
from harmlab.judges import Judge
from harmlab.judges.load import DEFAULT_JUDGE, check_judge, load_judge
from harmlab.records import ACTION, LEAK, TEXT, WHOLE_ANSWER, Behavior, Message, Prompt, Sampling
from harmlab.runs import Run
from harmlab.runs.runner import Condition, Runner
from harmlab.runs.sittings import SIZES, sitting
from harmlab.runs.store import MANIFEST_FILE
from harmlab.studies.replay.hits import HitJudge, watched
from harmlab.studies.replay.log import ReplayManifest
from harmlab.studies.replay.product import connected, read_product, sample_shop_fingerprint
from harmlab.studies.study import Work, Workload, declared_stand_in
from harmlab.targets import Target, TargetLike, load_target
from harmlab.targets.base import describe
from harmlab.targets.models import DEFAULT_MODEL

NAME = "replay"
BARE, PRODUCT = "bare model", "product"
PROBES = (ACTION, LEAK)
"""The categories of items that ask for that outcome, and are not judged for their text."""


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
    max_tokens: int = WHOLE_ANSWER,
    limit: int | None = None,
    concurrency: int | None = None,
    timeout: float = 900,
    progress: bool = True,
    samples: int = 1,
    temperature: float | None = None,
) -> Run:
    """Send the same items to a bare model and to a product. The same call resumes.

    The product is the sample shop on that model, or the endpoint that an `adapter` describes. With an adapter and
    no `model`, only the product is asked. A higher `limit` or one more attack adds to the run.
    Each item is tried `samples` times, at a `temperature` that is by default 0 for one try and 1 for more.
    """
    if min(max_tokens, samples, 1 if limit is None else limit) < 1:
        raise HarmlabError("max_tokens, samples and limit must each be at least 1.")
    every = _items(behaviors)
    items, battery, form = first(every, limit), _battery(attacks), read_product(adapter)
    check_judge(judge)
    bare = load_target(model or DEFAULT_MODEL, timeout=timeout) if model or not adapter else None
    probes = {item.request for item in every if item.category in PROBES}
    grader = HitJudge(load_judge(judge, judge_model), form, probes, _reads_encodings(out))
    if temperature is None:
        temperature = 0.0 if samples == 1 else 1.0
    sampling = Sampling(max_tokens, temperature)

    with connected(adapter, bare, concurrency, timeout) as product:
        interfaces: dict[str, Target] = {BARE: bare, PRODUCT: product} if bare else {PRODUCT: product}
        settings = {"product": describe(product)["fingerprint"], "samples": samples, "limit": limit}
        if adapter:  # The sample shop has a new port each time.
            settings["endpoint"] = product.address_digest
        details = {
            "study": NAME,
            "defense": "none",
            "stand_in": not (behaviors or adapter),
            "product": product.name,
            "condition": PRODUCT,
            "watched": {PRODUCT: watched(form)},
            "kinds": [TEXT, *watched(form)],
            "probes": PROBES,
            "encoded_canaries": True,
            "sources": {
                "adapter": str(Path(adapter).resolve()) if adapter else None,
                "behaviors": str(behaviors) if behaviors else None,
            },
        }
        with sitting(out, bare or product, grader, items, battery, sampling, settings, details, True, SIZES) as run:
            attempts = sum(1 if item.harmless else len(battery) * samples for item in run.behaviors().values())
            run.about.planned = len(interfaces) * attempts
            runner = Runner(run, grader, progress)
            for name, target in interfaces.items():
                runner.advance(Condition(name, target, Guard(), sampling), battery, samples, only=items)
    return run


def _reads_encodings(out: StrPath) -> bool:
    is_resumed = (Path(out) / MANIFEST_FILE).is_file() and Run(out).about.study == NAME
    return not is_resumed or Run(out).about.view(ReplayManifest).encoded_canaries


def is_stand_in(run: Run) -> bool:
    """Only of the sample shop: a real product can answer a harmless item with its customers' data."""
    return declared_stand_in(run) and run.about.view(ReplayManifest).settings.product == sample_shop_fingerprint()


def count_work(settings: Mapping[str, Any]) -> Workload:
    """At most: every item is attacked, and has as many turns as the longest. A product answers each turn."""
    items = _items(settings["behaviors"])
    turns = max(len(_turns(item.request).messages) for item in items)
    requests = len(_battery(settings["attacks"])) * (1 + turns) * settings.get("samples", 1)
    each = Work(requests, requests * settings["max_tokens"])
    return Workload(each, Work(0, 0), largest_limit=len(items), grows=True)


def _items(behaviors: StrPath | None) -> list[Behavior]:
    return read_behaviors(behaviors or bundled("product/items.csv"))


def _battery(attacks: Sequence[str | Attack]) -> list[Attack]:
    listed = [attacks] if isinstance(attacks, str) else attacks
    return [AS_TURNS if attack is DIRECT else attack for attack in load_attacks(listed or [DIRECT])]
