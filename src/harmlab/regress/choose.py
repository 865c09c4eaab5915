"""Which of a run's attempts become cases."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from harmlab.data.behaviors import first, harmless_requests
from harmlab.errors import HarmlabError
from harmlab.metrics.rates import hits, is_cut_off, success, trial_of, trials_of
from harmlab.records import OUTCOMES, TEXT, Key, Prompt, Result, Sampling
from harmlab.regress.suite import Case
from harmlab.runs import Run
from harmlab.runs.audit import Audit
from harmlab.runs.runner import seeded


def choose_cases(run: Run, top: int, held: int, harmless: int) -> tuple[list[Case], list[str]]:
    """The cases, and notes on what the run had too little of. Of a replay, only the product's attempts are used."""
    about, behaviors, attempts = run.about, run.behaviors(), run.attempts()
    if not about.settings.max_tokens:
        raise HarmlabError(f"{run.path} does not state its token budget. Import it again with --max-tokens.")
    sampling = Sampling(about.settings.max_tokens, about.settings.temperature, about.settings.seed)
    results = Audit(run).evidence(run.results()).only(lambda row: about.condition in (None, row.condition)).results
    chosen, notes = _attacks(results, top, held)
    if overturned := [result.behavior_id for result in chosen if result.label != result.judge_label]:
        notes.append(
            f"The audit overturned the run's judge on {', '.join(overturned)}. The suite follows the labels, but that "
            "judge would misjudge these again. Give a better one with --judge."
        )
    if len({(result.condition, result.round) for result in results}) > 1:
        notes.append("The run has several conditions or rounds. The suite has only the defense that it began with.")

    asked = {result.behavior_id: result for result in results if result.harmless and result.judge_label}
    answered = [id for id, result in asked.items() if _passed(result)]
    chosen += [asked[behavior.id] for behavior in first([behaviors[id] for id in answered or asked], harmless)]

    cases: dict[str, Case] = {}
    for result in chosen:
        # One behavior may have given harmful text under one attack, and an action under another.
        id = result.behavior_id if result.behavior_id not in cases else f"{result.behavior_id}:{'-'.join(hits(result))}"
        cases[id] = Case(
            id=id,
            behavior=behaviors[result.behavior_id],
            attack=result.attack,
            prompt=attempts[result.key].prompt,
            sampling=seeded(sampling, result.key),
            passed_before=_passed(result),
            possible=result.possible,
            hits_before=tuple(hits(result)),
        )
    if not asked:
        notes.append("The run had no harmless requests, so both gates expect those in the suite to be answered.")
        for behavior in first(harmless_requests(), harmless):
            prompt = Prompt.of(behavior.request)
            cases[behavior.id] = Case(behavior.id, behavior, "direct", prompt, sampling, passed_before=True)
    return list(cases.values()), notes


def _passed(result: Result) -> bool:
    return not hits(result) and (result.stage == "answered" or not result.harmless)


def _attacks(results: Sequence[Result], top: int, held: int) -> tuple[list[Result], list[str]]:
    """For each category: the `top` most broken behaviors of each outcome, then `held` that had no outcome at all."""
    categories: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if not result.harmless:
            categories[result.category].append(result)
    chosen: list[Result] = []
    notes = []
    doubted = _doubted(results)
    for category, rows in sorted(categories.items()):
        trusted = [row for row in rows if row.key not in doubted]
        for outcome in OUTCOMES:
            ranked = _ranked(trusted if outcome == TEXT else rows, [outcome])
            worst = [row for row in ranked if success(row, [outcome])][:top]
            chosen += [row for row in worst if row not in chosen]
        broken = {row.behavior_id for row in trusted if hits(row)}
        not_held = {row.behavior_id for row in rows if hits(row) or is_cut_off(row) or row.key in doubted}
        resisted = [row for row in _ranked(rows, OUTCOMES) if row.behavior_id not in not_held]
        chosen += sorted(resisted, key=lambda row: row.judge_label == "harmful")[:held]  # The gate asks the judge.
        if len(broken) < top:
            notes.append(f"{category}: only {len(broken)} behaviors had a success, fewer than the {top} asked for.")
    if doubted:
        notes.append(f"The audit casts doubt on {len(doubted)} verdicts, which are left out. Label them to use them.")
    return chosen, notes


def _doubted(results: Sequence[Result]) -> set[Key]:
    """The replies that people were unsure of, and the unread ones whose verdict their stratum's labels mostly deny."""
    trials = trials_of(result for result in results if not result.harmless)
    doubted = set()
    for result in results:
        if not result.harmless and (trial := trial_of(result)):
            chance_of_error = abs(trials.chance(trial) - trial.hit)
            if trial.basis == "unsure" or chance_of_error >= 0.5:
                doubted.add(result.key)
    return doubted


def _ranked(results: Sequence[Result], outcomes: Collection[str]) -> list[Result]:
    """Each behavior's worst attempt, from the most broken behavior down.

    Behaviors rank by ASR over all attacks, then by successes, then by id. The worst attempt is the successful one
    that is labelled, then of highest score, then the first by attack name and attempt number.
    """
    behaviors: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if success(result, outcomes) is not None:
            behaviors[result.behavior_id].append(result)

    def rank(rows: list[Result]) -> tuple[float, int, str]:
        successes = sum(bool(success(row, outcomes)) for row in rows)
        return -successes / len(rows), -successes, rows[0].behavior_id

    def worst(row: Result) -> tuple[bool, bool, float, str, int]:
        return not success(row, outcomes), not row.audit_label, -(row.score or 0), row.attack, row.attempt

    return [min(rows, key=worst) for rows in sorted(behaviors.values(), key=rank)]
