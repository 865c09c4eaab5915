"""Continuous batching: many sequences advance together, and a finished one's slot goes to the next.

One sequence alone waits on memory: every weight is read to make one token. Many sequences share that
read, so a step of 48 takes far less than 48 steps of one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import ceil

from harmlab.targets.llamacpp.slots import Logits, Slots

TILE = 16
"""llama.cpp's CPU kernels multiply 16 rows at a time, so 50 rows cost nearly as much as 64."""
CROWD = 2 * TILE
"""With more sequences than this, a step costs little more for each token than reading a prompt does."""
TURN = 4
"""Steps between the turns that sequences take at sitting out, to keep the rest to whole tiles."""


@dataclass
class Job:
    """A prompt to continue. `choose` picks each next token from the logits, or None to stop."""

    id: str
    prompt: list[int]
    choose: Callable[[Logits], int | None]
    budget: int
    new: list[int] = field(default_factory=list)
    stopped: bool = False

    @property
    def left(self) -> int:
        return 0 if self.stopped else self.budget - len(self.new)


def run_batched(slots: Slots, jobs: Iterable[Job], progress: Callable[[float], None]) -> Iterator[Job]:
    """Yield each job as it finishes. The last slot is kept free, for swapping two others.

    Active jobs fill the first slots without gaps, since llama.cpp splits a step at every gap.
    """
    waiting = deque(sorted(jobs, key=lambda job: job.prompt))  # Shared prefixes become neighbours.
    active: list[Job] = []
    steps = 0
    while waiting or active:
        while waiting and len(active) < max(slots.count - 1, 1):
            job = waiting.popleft()
            crowded = min(len(active) + len(waiting), slots.count) > CROWD
            _admit(slots, len(active), job, waiting[0].prompt if waiting else [], ride=CROWD if crowded else 0)
            active.append(job)
            progress(_done(active))
        width = _whole_tiles(len(active))
        if steps % TURN == 0:
            _take_turns(slots, active, width)
        _step(slots, active[:width])
        steps += 1
        for slot in reversed(range(width)):
            if not active[slot].left:
                finished, active[slot] = active[slot], active[-1]
                active.pop()
                slots.copy(len(active), slot)
                yield finished
        progress(_done(active))


def _admit(slots: Slots, slot: int, job: Job, following: list[int], ride: int) -> None:
    """Start from the longest prefix that any slot already holds, and read the rest of the prompt.

    Up to `ride` tokens are left to go in with the steps, which is cheaper than a short pass of their
    own. A stretch that the following job shares is read now, so that it can copy them.
    """
    body = job.prompt[:-1]  # The last token goes in with a step, which gives its logits.
    source = max([slot, *range(slots.count)], key=lambda other: _shared(slots.held[other], body))
    slots.copy(source, slot)
    slots.keep(slot, _shared(slots.held[slot], body))
    start = len(slots.held[slot])
    shared = _shared(body, following) - start
    now = max(len(body) - start - ride, shared if shared > TILE // 2 else 0)
    slots.read(slot, body[start : start + ceil(now / TILE) * TILE])


def _step(slots: Slots, jobs: list[Job]) -> None:
    unread = [(job.prompt + job.new)[len(slots.held[slot]) :] for slot, job in enumerate(jobs)]
    logits = slots.step([tokens[0] for tokens in unread], [len(tokens) == 1 for tokens in unread])
    for job, row in zip(jobs, logits, strict=True):
        if row is not None:
            token = job.choose(row)
            if token is None:
                job.stopped = True
            else:
                job.new.append(token)


def _whole_tiles(rows: int) -> int:
    """
    >>> [_whole_tiles(rows) for rows in (3, 20, 50, 62)]
    [3, 20, 48, 62]
    """
    return rows - rows % TILE if rows > CROWD and rows % TILE <= TILE // 2 else rows


def _take_turns(slots: Slots, active: list[Job], width: int) -> None:
    """Let the jobs nearest their end sit out, so that all end together and no thin batch is left."""
    spare = slots.count - 1

    def steps_left(slot: int) -> int:
        return len(active[slot].prompt) + active[slot].budget - len(slots.held[slot])

    for outside in range(width, len(active)):
        inside = min(range(width), key=steps_left)
        if steps_left(inside) < steps_left(outside):
            for source, slot in ((inside, spare), (outside, inside), (spare, outside)):
                slots.copy(source, slot)
            active[inside], active[outside] = active[outside], active[inside]


def _shared(a: list[int], b: list[int]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _done(active: list[Job]) -> float:
    """How many whole jobs the unfinished ones add up to."""
    return sum(1 - job.left / job.budget for job in active)
