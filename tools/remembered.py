"""Models that are never asked for a reply which some run already holds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from harmlab.errors import HarmlabError
from harmlab.records import Message, Reply, Request
from harmlab.runs import Run
from harmlab.targets.base import describe
from harmlab.targets.llamacpp.target import LlamaCpp
from tools.own_labels import within


class Remembering:
    """It answers from those `runs` that this very model made, at their token budget or a smaller one."""

    def __init__(self, model: LlamaCpp, runs: Iterable[Run]) -> None:
        self.model, self.name = model, model.name
        self._known: dict[tuple[tuple[Message, ...], str], Reply] = {}
        for run in sorted(runs, key=lambda run: run.about.settings.max_tokens):
            if run.about.settings.model != self.describe()["fingerprint"] or run.about.settings.temperature:
                continue
            system_prompt = run.manifest["settings"]["defense"]["system_prompt"]
            system = (Message("system", system_prompt),) if system_prompt else ()
            for attempt in run.attempts().values():
                if attempt.reply.text:
                    self._known[system + attempt.prompt.messages, attempt.prompt.prefill] = attempt.reply

    def describe(self) -> dict[str, Any]:
        return describe(self.model)

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        new = []
        for request in requests:
            reply, budget = self._known.get((request.messages, request.prefill)), request.sampling.max_tokens
            is_long_enough = reply and (reply.ended == "stop" or budget <= (reply.new_tokens or 0))
            if reply and is_long_enough and not request.sampling.temperature:
                yield replace(within(reply, budget, self.model.vocabulary), id=request.id)
            else:
                new.append(request)
        yield from self.model.generate(new)


class Spent:
    """Stands for the model of a run that has all of its replies, so that the run resumes on any machine."""

    def __init__(self, run: Run) -> None:
        self._description: dict[str, Any] = run.manifest["model"]
        self.name: str = self._description["name"]

    def describe(self) -> dict[str, Any]:
        return self._description

    def generate(self, requests: Sequence[Request]) -> Iterator[Reply]:
        if requests:
            raise HarmlabError(f"The run lacks {len(requests)} replies. Record it with the model itself.")
        return iter(())
