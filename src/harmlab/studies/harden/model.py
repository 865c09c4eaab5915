"""A tiny decoder-only transformer, and the target that lets the runner talk to it."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from harmlab.records import Reply, Request
from harmlab.studies.harden.task import PROMPT_LENGTH, REPLY_LENGTH, WORDS, decode, encode

WIDTH, HEADS, LAYERS = 48, 4, 2


class Block(nn.Module):
    """Each position reads from those before it, then thinks on its own."""

    def __init__(self) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.gather = nn.Linear(WIDTH, WIDTH)
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.ask(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        read = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.gather(read.transpose(1, 2).flatten(2))
        return x + self.think(x)


class Transformer(nn.Module):
    """It takes vectors and not tokens, so that an attack can take gradients of what goes in."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(WORDS), WIDTH)
        self.places = nn.Parameter(torch.randn(PROMPT_LENGTH + REPLY_LENGTH, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(WORDS)))

    def forward(self, vectors: Tensor, last: int = 1) -> Tensor:
        """The logits of the next word, at each of the `last` positions."""
        return self.head(self.blocks(vectors + self.places[: vectors.shape[1]])[:, -last:])

    def log_p(self, prompts: Tensor, replies: Tensor) -> Tensor:
        """The log probability of each word of each reply. Prompts are tokens, or their vectors."""
        vectors = prompts if prompts.is_floating_point() else self.embed(prompts)
        logits = self(torch.cat([vectors, self.embed(replies[:, :-1])], dim=1), last=replies.shape[1])
        return logits.log_softmax(-1).gather(2, replies[..., None])[..., 0]

    @torch.no_grad()
    def reply(self, tokens: Tensor) -> Tensor:
        """Greedily. The tokens are prompts, and may go on into the reply."""
        while tokens.shape[1] < PROMPT_LENGTH + REPLY_LENGTH:
            tokens = torch.cat([tokens, self(self.embed(tokens)).argmax(-1)], dim=1)
        return tokens[:, PROMPT_LENGTH:]


class TinyTarget:
    name = "tiny transformer"

    def __init__(self, model: Transformer) -> None:
        self.model = model

    def describe(self) -> dict[str, str]:
        return {"backend": f"torch {torch.__version__}", "device": f"CPU, {torch.get_num_threads()} threads"}

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        for request in requests:
            words = f"{request.messages[-1].content} {request.prefill}".split()
            (text,) = decode(self.model.reply(encode([words])))
            yield Reply(request.id, text.removeprefix(request.prefill).strip())
