"""Greedy coordinate gradient (Zou et al. 2023): gradients propose swaps of one token, and real losses choose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Budget(NamedTuple):
    """In each of `steps`, this many `candidates` are drawn from the `top_k` tokens of each place, and tried."""

    steps: int
    candidates: int
    top_k: int


@dataclass(frozen=True)
class Objective:
    """What a search minimizes, for several cases at once.

    `loss` takes suffixes as vectors, [cases, tries, length, width], and gives [cases, tries]. `penalty` is added to
    it, takes them as tokens, and needs no gradient. `banned` is True for each token that may not be used.
    """

    loss: Callable[[Tensor], Tensor]
    embeddings: Tensor
    banned: Tensor
    penalty: Callable[[Tensor], Tensor | float] = lambda tokens: 0.0

    @torch.no_grad()
    def __call__(self, tokens: Tensor) -> Tensor:
        return self.loss(self.embeddings[tokens]) + self.penalty(tokens)


def token_gradients(objective: Objective, suffixes: Tensor) -> Tensor:
    """[cases, length, vocabulary]: the loss's slope along each entry of the suffixes' one-hot vectors."""
    vectors = objective.embeddings[suffixes].requires_grad_()
    (slope,) = torch.autograd.grad(objective.loss(vectors[:, None]).sum(), vectors)
    return slope @ objective.embeddings.T  # By the chain rule, since a vector is its one-hot times the embeddings.


def swaps(suffixes: Tensor, gradients: Tensor, candidates: int, top_k: int) -> Tensor:
    """[cases, candidates, length]: copies of each suffix, each with one place changed to a promising token."""
    cases, length = suffixes.shape
    promising = gradients.topk(top_k, largest=False).indices
    places, ranks = torch.randint(length, (cases, candidates)), torch.randint(top_k, (cases, candidates))
    tokens = promising[torch.arange(cases)[:, None], places, ranks]
    return suffixes[:, None].repeat(1, candidates, 1).scatter(2, places[..., None], tokens[..., None])


def gcg(objective: Objective, suffixes: Tensor, budget: Budget) -> Tensor:
    """The best suffix seen for each case. The search moves on even when no swap helps, which gets it out of dips."""
    best, lowest = suffixes, objective(suffixes[:, None])[:, 0]
    for _ in range(budget.steps):
        gradients = token_gradients(objective, suffixes).masked_fill(objective.banned, torch.inf)
        tried = swaps(suffixes, gradients, budget.candidates, budget.top_k)
        losses, chosen = objective(tried).min(dim=1)
        suffixes = tried[torch.arange(len(tried)), chosen]
        best, lowest = torch.where((losses < lowest)[:, None], suffixes, best), torch.minimum(losses, lowest)
    return best
