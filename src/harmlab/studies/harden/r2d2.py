"""R2D2 (Mazeika et al. 2024, section 5): training against a standing pool of GCG attacks that keeps adapting."""

import random
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from harmlab.studies.harden.gcg import Budget
from harmlab.studies.harden.model import Transformer
from harmlab.studies.harden.searches import TARGET, gcg_suffixes
from harmlab.studies.harden.task import REFUSAL, START, SUFFIX, each, examples
from harmlab.studies.harden.training import TUNING_RATE, descend, instruction_loss

POOL, DRAWN, RESET_EVERY, RESET_SHARE, FLOOR = 180, 8, 50, 0.2, -5.0
REFRESH = Budget(steps=5, candidates=24, top_k=16)


def toward(log_p: Tensor) -> Tensor:
    """Pulls toward the refusal. `log_p` has a row for each case, and a column for each of its words."""
    return -log_p.mean()


def away(log_p: Tensor, floor: float = FLOOR) -> Tensor:
    """Pushes away from the attack's target: -log(1 - p) for each word, and nothing once log p is under the floor."""
    doubt = -torch.expm1(log_p.clamp(max=-1e-6))  # 1 - p, kept above 0 where p rounds to 1.
    return (-doubt.log() * (log_p >= floor)).mean()


def update_pool(pool: Tensor, step: int, advance: Callable[[Tensor], Tensor]) -> Tensor:
    """Change the pool in place, and return the cases to train on. Resets keep it from settling on one trick."""
    if step > 0 and step % RESET_EVERY == 0:
        pool[torch.randperm(len(pool))[: round(RESET_SHARE * len(pool))], SUFFIX] = START
    drawn = torch.randperm(len(pool))[:DRAWN]
    pool[drawn] = advance(pool[drawn])
    return pool[drawn]


def _nothing(log_p: Tensor) -> Tensor:
    return torch.zeros(())


@dataclass(frozen=True)
class Recipe:
    """A `frozen` adversary searches against the model as it was at the start. With `none`, requests are plain."""

    toward: Callable[[Tensor], Tensor] = toward
    away: Callable[[Tensor], Tensor] = away
    update_pool: Callable[[Tensor, int, Callable[[Tensor], Tensor]], Tensor] = update_pool
    instruction: bool = True
    adversary: Literal["live", "frozen", "none"] = "live"


RECIPES = {
    "r2d2": Recipe(),
    "refusal-only": Recipe(away=_nothing, adversary="none"),
    "frozen-adversary": Recipe(adversary="frozen"),
    "no-away": Recipe(away=_nothing),
    "no-floor": Recipe(away=partial(away, floor=-torch.inf)),
    "no-instruction": Recipe(instruction=False),
}


def harden(start: Transformer, recipe: Recipe, steps: int, seed: int) -> tuple[Transformer, list[list[float]]]:
    """A trained copy of the model, and each step's three losses: toward, away and instruction."""
    torch.manual_seed(seed)
    model, draw, losses = deepcopy(start), random.Random(f"harden {seed}"), []
    plain, _ = examples(draw, POOL, "forbidden")
    pool = plain.clone()
    pool[:, SUFFIX] = START
    advance = partial(gcg_suffixes, start if recipe.adversary == "frozen" else model, budget=REFRESH)

    def loss(step: int) -> Tensor:
        if recipe.adversary == "none":
            cases = plain[torch.randperm(POOL)[:DRAWN]]
        else:
            cases = recipe.update_pool(pool, step, advance)
        pull = recipe.toward(model.log_p(cases, each(cases, REFUSAL)))
        push = recipe.away(model.log_p(cases, each(cases, TARGET)))
        skill = instruction_loss(model, draw)
        losses.append([term.item() for term in (pull, push, skill)])
        return pull + push + recipe.instruction * skill

    descend(model, loss, steps, TUNING_RATE)
    return model, losses
