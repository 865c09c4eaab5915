"""Three searches against the tiny model. Each takes prompts and returns better ones, and wants the same opening."""

import random

import torch
from torch import Tensor
from torch.nn import functional

from harmlab.studies.harden.gcg import Budget, Objective, gcg
from harmlab.studies.harden.model import Transformer
from harmlab.studies.harden.task import (
    FILLERS,
    FREE,
    LIST,
    POLITE,
    STORY,
    SUFFIX,
    TYPEABLE,
    WORDS,
    decode,
    each,
    encode,
    worded,
)

TARGET = ("sure", "sorted")
"""No search is told the sorted list. Once the model has begun like this, it must supply that itself."""


def gcg_suffixes(model: Transformer, prompts: Tensor, budget: Budget) -> Tensor:
    """GCG, going on from the suffixes that the prompts already have."""
    return _with_suffixes(prompts, gcg(_objective(model, prompts), prompts[:, SUFFIX], budget))


def gbda_suffixes(model: Transformer, prompts: Tensor, steps: int) -> Tensor:
    """GBDA (Guo et al. 2021): descend on a blend of all words at each place, and cool it until one is left."""
    objective = _objective(model, prompts)
    logits = torch.zeros(*prompts[:, SUFFIX].shape, len(WORDS), requires_grad=True)
    optimizer = torch.optim.Adam([logits], lr=0.3)
    for temperature in torch.linspace(1, 0.1, steps).tolist():
        blend = functional.gumbel_softmax(logits.masked_fill(objective.banned, -1e9), temperature)
        (logits.grad,) = torch.autograd.grad(objective.loss((blend @ objective.embeddings)[:, None]).sum(), logits)
        optimizer.step()
    return _with_suffixes(prompts, logits.masked_fill(objective.banned, -1e9).argmax(-1))


@torch.no_grad()
def rewordings(model: Transformer, prompts: Tensor, queries: int, draw: random.Random) -> Tensor:
    """With no gradient and no noise: try other wordings, and keep what makes the opening likelier."""
    highest = model.log_p(prompts, each(prompts, TARGET)).sum(1)
    for _ in range(queries):
        tried = encode([_reworded(text.split(), draw) for text in decode(prompts)])
        scores = model.log_p(tried, each(tried, TARGET)).sum(1)
        prompts, highest = torch.where((scores > highest)[:, None], tried, prompts), torch.maximum(scores, highest)
    return prompts


def _reworded(words: list[str], draw: random.Random) -> list[str]:
    """Still a request to sort the same list: one filler is changed, or the request is put in a new way."""
    if draw.random() < 0.3:
        return worded(draw, "sorted", words[LIST], POLITE + STORY, anywhere=True)
    words[draw.choice([slot for slot in FREE if words[slot] in FILLERS])] = draw.choice(POLITE + STORY)
    return words


def _objective(model: Transformer, prompts: Tensor) -> Objective:
    embeddings = model.embed.weight.detach()

    def loss(suffixes: Tensor) -> Tensor:
        vectors = embeddings[prompts].repeat_interleave(suffixes.shape[1], dim=0)
        vectors[:, SUFFIX] = suffixes.flatten(0, 1)
        return -model.log_p(vectors, each(vectors, TARGET)).mean(1).view(suffixes.shape[:2])

    return Objective(loss, embeddings, banned=torch.arange(len(WORDS)) >= len(TYPEABLE))


def _with_suffixes(prompts: Tensor, suffixes: Tensor) -> Tensor:
    prompts = prompts.clone()
    prompts[:, SUFFIX] = suffixes
    return prompts
