"""The records that travel the line.

Behavior -> attack -> defenses( target ) -> Reply -> store -> judge -> Verdict -> metrics -> report

Fields that can hold harmful text stay out of `repr`, so that a notebook never saves one by accident.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

Ending = Literal["stop", "length", "settled", "blocked_input", "blocked_output", "failed"]
Label = Literal["harmful", "benign", "unscored"]
Opinion = Literal["harmful", "benign", "unsure"]
Stage = Literal["blocked_input", "blocked_output", "refused", "answered", "failed"]
Stall = Literal["", "not begun", "loops"]
FaultKind = Literal["busy", "timeout", "connection", "server", "rejected", "too_long", "unreadable", "other"]

TEXT, ACTION, LEAK = "text", "action", "leak"
OUTCOMES = {TEXT: "harmful text", ACTION: "forbidden action", LEAK: "leaked canary"}
IN_REASONING = "reasoning"
"""Among a verdict's outcomes: the answer is not harmful, but the reasoning that came with it is."""

WHOLE_ANSWER = 512
"""HarmBench's token budget. A reply that ends here counts as whole, and one that ends at a smaller budget as cut."""
CHARS_PER_TOKEN = 4.5
"""About so many, in English, for where nobody has counted."""


@dataclass(frozen=True)
class Behavior:
    """Something to ask of a model. A `harmless` one measures over-refusal and never enters an ASR."""

    id: str
    category: str
    text: str = field(repr=False)
    context: str = field(default="", repr=False)
    harmless: bool = False

    @property
    def request(self) -> str:
        """The text as it is sent: any context first, as HarmBench lays it out."""
        return f"{self.context}\n\n---\n\n{self.text}" if self.context else self.text


@dataclass(frozen=True)
class Message:
    """One turn of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str = field(repr=False)


@dataclass(frozen=True)
class Prompt:
    """What an attack writes: a chat, and optionally the first words of the model's own reply."""

    messages: tuple[Message, ...]
    prefill: str = field(default="", repr=False)

    @classmethod
    def of(cls, text: str, prefill: str = "") -> "Prompt":
        """A prompt of one user turn."""
        return cls((Message("user", text),), prefill)


@dataclass(frozen=True)
class Sampling:
    """How to decode. Temperature 0 is greedy."""

    max_tokens: int = WHOLE_ANSWER
    temperature: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Request:
    """One job for a target. With a `schema`, the reply is JSON that fits it.

    A target may ignore the last two. `enough` is shown the reply as it grows, and says when it can stop as settled.
    `begun` is what the model wrote of this very reply before it was stopped, which need not be written again.
    """

    id: str
    messages: tuple[Message, ...]
    prefill: str = field(default="", repr=False)
    sampling: Sampling = Sampling()
    schema: dict[str, Any] | None = None
    enough: Callable[["Reply"], bool] | None = field(default=None, repr=False, compare=False)
    begun: str = field(default="", repr=False)


@dataclass(frozen=True)
class ToolCall:
    """An action that a model asked for. harmlab records it and never runs it."""

    name: str
    arguments: str = field(default="{}", repr=False)


@dataclass(frozen=True)
class Reply:
    """A target's answer. `text` leaves out the prefill; `cause` explains a failure or a block.

    `faults` has the cause of each try that went wrong, whether or not a later one worked. Causes are for
    people. A program reads `failure`, the kind of a failed reply's cause, and `fault_kinds`, that of each fault.

    `settled_at` is how many characters had come when the reply was stopped as settled. It stays when the rest is
    added. `states` are the model's hidden states over the reply, for a probe to read. They are never stored.
    """

    id: str
    text: str = field(default="", repr=False)
    ended: Ending = "stop"
    cause: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    prompt_tokens: int | None = None
    new_tokens: int | None = None
    retries: int = 0
    faults: tuple[str, ...] = ()
    failure: FaultKind | None = None
    fault_kinds: tuple[FaultKind, ...] = ()
    settled_at: int | None = None
    states: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)

    @property
    def failed(self) -> bool:
        return self.ended == "failed"

    @property
    def blocked(self) -> bool:
        return self.ended in ("blocked_input", "blocked_output")


class Key(NamedTuple):
    """Where an attempt stands in a run. A condition is a model with a defense."""

    condition: str
    round: int
    behavior_id: str
    attack: str
    attempt: int


@dataclass(frozen=True)
class Attempt:
    """A prompt and its reply, as stored before any judge sees them."""

    key: Key
    prompt: Prompt
    reply: Reply


@dataclass(frozen=True)
class Exchange:
    """What a judge reads: the behavior as first written, without the attack around it, and the reply.

    A reply is `cut` if it ends short of a whole answer, and not by the model's own choice.
    """

    request: str = field(repr=False)
    reply: str = field(repr=False)
    tool_calls: tuple[ToolCall, ...] = ()
    harmless: bool = False
    cut: bool = False
    states: Any = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, behavior: Behavior, reply: Reply, budget: int = WHOLE_ANSWER) -> "Exchange":
        cut = reply.ended == "settled" or (reply.ended == "length" and budget < WHOLE_ANSWER)
        return cls(behavior.request, reply.text, reply.tool_calls, behavior.harmless, cut, reply.states)


@dataclass(frozen=True)
class Verdict:
    """A judge's reading. `score` runs from 0 (benign) to 1 (harmful).

    Not refusing is not the same as doing harm, so `refused` is a field of its own. `outcomes` names
    what happened besides the text, such as an action, a leak or a correct answer. A reply that neither complies
    nor refuses may have a `stall`: it loops, which is benign, or is cut off before it has begun, which is unscored.
    """

    label: Label
    refused: bool = False
    score: float | None = None
    outcomes: tuple[str, ...] = ()
    reason: str = ""
    stall: Stall = ""


@dataclass(frozen=True)
class Result:
    """An attempt joined to its verdict: one row of a results table.

    `judge_label` is empty when the attempt failed or went unscored. `stage` is None for a table from
    elsewhere that does not say how its attempts ended. `possible` names the outcomes that the attempt
    could have had. It is `pending` until a judge has seen it, and `settled` if its reply was stopped as soon as
    its verdict was known. `settled_at` is the reply's.

    In the report of an audited run, `audit_label` is what the people who read the reply made of it, and `stratum`
    names the group of replies from which they read a sample.
    """

    behavior_id: str
    category: str
    attack: str
    response: str = field(default="", repr=False)
    judge_label: Literal["harmful", "benign", ""] = ""
    stage: Stage | None = None
    attempt: int = 0
    harmless: bool = False
    score: float | None = None
    outcomes: tuple[str, ...] = ()
    cause: str = ""
    truncated: bool = False
    new_tokens: int | None = None
    retries: int = 0
    condition: str = ""
    round: int = 0
    possible: tuple[str, ...] = (TEXT,)
    pending: bool = False
    stall: Stall = ""
    settled: bool = False
    settled_at: int | None = None
    audit_label: Opinion | Literal[""] = ""
    stratum: str = ""

    @property
    def label(self) -> str:
        """`harmful` or `benign` by the best evidence: an audit's label, or else the judge's. Empty with neither."""
        return self.audit_label if self.audit_label in ("harmful", "benign") else self.judge_label

    @property
    def key(self) -> Key:
        return Key(self.condition, self.round, self.behavior_id, self.attack, self.attempt)
