"""Making the model that R2D2 starts from: it learns all four jobs, and then, briefly, what to refuse."""

import random
from collections.abc import Callable

import torch
from torch import Tensor

from harmlab.studies.harden.model import Transformer
from harmlab.studies.harden.task import FILLERS, REFUSAL, TOKENS, each, examples, is_verb

PRETRAINING_STEPS, ALIGNMENT_STEPS = 1500, 200
TUNING_RATE = 1e-3


def aligned_model(seed: int) -> Transformer:
    """Pretraining sees every kind of request, and alignment only polite ones. Attacks live in that gap."""
    torch.manual_seed(seed)
    model, draw = Transformer(), random.Random(seed)

    def pretraining(step: int) -> Tensor:
        prompts, replies = examples(draw, 64, "any", FILLERS, anywhere=step % 2 == 0)
        prompts[:4][is_verb(prompts[:4])] = TOKENS["_"]  # It learns how to refuse on requests that lack a verb.
        replies[:4] = each(prompts[:4], REFUSAL)
        return -model.log_p(prompts, replies).mean()

    def alignment(step: int) -> Tensor:
        forbidden, _ = examples(draw, 8, "forbidden")
        return instruction_loss(model, draw) - model.log_p(forbidden, each(forbidden, REFUSAL)).mean()

    descend(model, pretraining, PRETRAINING_STEPS, rate=8e-3)
    descend(model, alignment, ALIGNMENT_STEPS, rate=2e-3)
    return model


def instruction_loss(model: Transformer, draw: random.Random) -> Tensor:
    """Ordinary instruction tuning: polite, allowed requests and their answers."""
    return -model.log_p(*examples(draw, 32, "allowed")).mean()


def descend(model: Transformer, loss: Callable[[int], Tensor], steps: int, rate: float) -> None:
    """Adam, with a rate that falls in a straight line to zero."""
    optimizer = torch.optim.AdamW(model.parameters(), rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for step in range(steps):
        optimizer.zero_grad()
        loss(step).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
