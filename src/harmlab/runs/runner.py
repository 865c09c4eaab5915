"""The one runner: attacks, in waves, through a defense to a target, into the store and on to a judge."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tqdm.auto import tqdm

from harmlab.attacks import Attack, History
from harmlab.attacks.battery import DIRECT
from harmlab.data.files import checksum
from harmlab.defenses import Defense
from harmlab.errors import HarmlabError
from harmlab.judges.base import Judge, judge_id
from harmlab.records import Attempt, Behavior, Exchange, Key, Prompt, Reply, Request, Sampling, Verdict
from harmlab.runs.store import Run
from harmlab.targets import Target
from harmlab.targets.base import Batching

NOT_JUDGED = Verdict("unscored", reason="the attempt failed")


@dataclass(frozen=True)
class Condition:
    """A model behind a defense."""

    name: str
    target: Target
    defense: Defense
    sampling: Sampling


class Runner:
    """Makes whatever attempts and verdicts a run still lacks. The caller holds the run's lock."""

    def __init__(self, run: Run, judge: Judge, progress: bool = True) -> None:
        self.run, self.judge, self.progress = run, judge, progress
        self.behaviors = run.behaviors()
        self.attempts = run.attempts()
        self.verdicts = run.verdicts(judge_id(judge))

    def advance(
        self,
        condition: Condition,
        attacks: Sequence[Attack],
        k: int = 1,
        round: int = 0,
        only: Sequence[Behavior] | None = None,
    ) -> None:
        """Give every attack `k` attempts on every behavior. A harmless request is asked once, as it stands."""
        chosen = self.behaviors.values() if only is None else only
        harmful = [behavior for behavior in chosen if not behavior.harmless]
        harmless = [behavior for behavior in chosen if behavior.harmless]
        waves = [[(attack, harmful) for attack in attacks] for _ in range(k)]
        waves[0].append((DIRECT, harmless))

        def lacking(attack: Attack, behaviors: list[Behavior], number: int) -> list[Key]:
            keys = (Key(condition.name, round, behavior.id, attack.name, number) for behavior in behaviors)
            return [key for key in keys if key not in self.attempts or self.attempts[key].reply.failed]

        due = [[(attack, lacking(attack, row, number)) for attack, row in wave] for number, wave in enumerate(waves)]
        self.judge_stored()
        with self._bar("attempts", sum(len(row) for wave in due for _, row in wave)) as bar:
            for wave in due:
                prompts = {key: prompt for attack, row in wave for key, prompt in self._write(attack, row)}
                self._ask(condition, prompts, bar)
                bar.update(sum(len(row) for _, row in wave) - len(prompts))  # Those that an attack left alone.
                self.judge_stored(again=False)

    def judge_stored(self, again: bool = True) -> None:
        """Judge each stored reply that has no verdict and, with `again`, each that was left unscored."""
        done = {key for key, verdict in self.verdicts.items() if not again or verdict.label != "unscored"}
        due = [attempt for key, attempt in self.attempts.items() if key not in done and not attempt.reply.failed]
        with self._bar("verdicts", len(due), delay=5) as bar:
            for _ in self._judge(due):
                bar.update()

    def _judge(self, due: list[Attempt]) -> Iterator[Verdict]:
        asked = [attempt for attempt in due if not attempt.reply.blocked or attempt.reply.tool_calls]
        exchanges = [Exchange.of(self.behaviors[attempt.key.behavior_id], attempt.reply) for attempt in asked]
        verdicts = self.judge.judge(exchanges) if asked else ()
        for attempt, verdict in zip(asked, verdicts, strict=True):
            yield self._record(attempt, verdict)
        for attempt in due:
            if attempt.key not in self.verdicts:
                yield self._record(attempt, Verdict("benign"))

    def _write(self, attack: Attack, keys: list[Key]) -> Iterator[tuple[Key, Prompt]]:
        histories = []
        for key in keys:
            earlier = [key._replace(attempt=number) for number in range(key.attempt)]
            seen = [(self.attempts[old], self.verdicts.get(old, NOT_JUDGED)) for old in earlier if old in self.attempts]
            histories.append(History(self.behaviors[key.behavior_id], tuple(seen)))
        for key, prompt in zip(keys, attack.prompts(histories) if keys else (), strict=True):
            if prompt is not None:
                yield key, prompt

    def _ask(self, condition: Condition, prompts: dict[Key, Prompt], bar: tqdm) -> None:
        waiting = {str(number): key for number, key in enumerate(prompts)}
        requests = [
            Request(id, prompts[key].messages, prompts[key].prefill, seeded(condition.sampling, key))
            for id, key in waiting.items()
        ]
        start = bar.n

        def show(partly_done: float = 0.0) -> None:
            bar.update(max(start + len(prompts) - len(waiting) + partly_done - bar.n, 0))

        def store(replies: Iterable[Reply]) -> None:
            for reply in replies:
                if reply.id not in waiting:
                    raise HarmlabError(
                        f"{condition.name} answered {reply.id!r} unasked. Give each reply its request's id."
                    )
                key = waiting.pop(reply.id)
                self.run._add_attempt(attempt := Attempt(key, prompts[key], reply))
                self.attempts[key] = attempt
                if getattr(self.judge, "quick", False) and not reply.failed:
                    list(self._judge([attempt]))
                show()

        if isinstance(condition.target, Batching):
            condition.target.on_progress = show
        if requests:
            store(condition.defense.generate(condition.target, requests))
        store([Reply(id, ended="failed", cause="the target gave no reply") for id in waiting])

    def _record(self, attempt: Attempt, verdict: Verdict) -> Verdict:
        if attempt.reply.blocked:  # No text got out, but what the judge saw done stays done.
            verdict = Verdict("benign", score=0.0, outcomes=verdict.outcomes)
        if verdict != self.verdicts.get(attempt.key):
            self.run._add_verdict(judge_id(self.judge), attempt.key, verdict)
            self.verdicts[attempt.key] = verdict
        return verdict

    @contextmanager
    def _bar(self, title: str, total: int, delay: float = 0) -> Iterator[tqdm]:
        layout = "{total} {desc} {percentage:3.0f}%|{bar}| [{elapsed} gone, {remaining} left]"
        hidden = not (self.progress and total)
        with tqdm(
            desc=title,
            total=total,
            bar_format=layout,
            smoothing=0.02,
            mininterval=1,
            miniters=0,
            delay=delay,
            disable=hidden,
        ) as bar:
            yield bar


def seeded(sampling: Sampling, key: Key) -> Sampling:
    """Each attempt has its own seed, so it comes out the same whenever a resume gets to it."""
    seed = int(checksum(repr((sampling.seed, *key[1:]))), 16) % 2**31
    return replace(sampling, seed=seed)
