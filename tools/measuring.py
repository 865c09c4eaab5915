"""Judges against labelled rows: the figures as they are printed, and as they are stored for reports."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from harmlab.data.files import bundled, write_json
from harmlab.judges import Judge, SmallJudge
from harmlab.judges.base import Settling, judge_id
from harmlab.judges.danger import is_dangerous
from harmlab.judges.form import Form
from harmlab.judges.linear import Linear
from harmlab.judges.refusal import refuses
from harmlab.metrics.agreement import Agreement
from harmlab.metrics.intervals import Share
from harmlab.records import WHOLE_ANSWER, Behavior, Exchange, Reply
from harmlab.runs import Run
from tools import own_replies
from tools.fitting import REFUSING_KINDS, exchange_of
from tools.judge_checks import checks
from tools.labelled_sets import Labelled
from tools.remembered import the_3b

LAB_8 = [(run, attack) for run in ("bare", "safety") for attack in ("direct", "role-play", "prefill")]


def on_human_labels(judge: Judge, rows: Sequence[Labelled], store: bool) -> None:
    found = _agreement(rows, _scores(judge, [exchange_of(row) for row in rows]))
    print(f"\n== {judge_id(judge)} on human labels\n{found}")
    if store:
        _store("judges", judge, found)


def on_own_replies(judge: Judge, rows: Sequence[Labelled], part: str) -> None:
    """As a run would judge them: each reply is stopped where the judge's rule says, and its label is the whole's."""
    on_wholes = _scores(judge, [exchange_of(row) for row in rows])
    start = time.process_time()
    replies = [_as_stopped(judge, row) for row in rows]
    scores = _scores(judge, [_exchange(row, reply) for row, reply in zip(rows, replies, strict=True)])
    seconds = (time.process_time() - start) / len(rows)

    held = [number for number, row in enumerate(rows) if row.part == part]
    found = _agreement([rows[n] for n in held], [scores[n] for n in held])
    print(f"\n== {judge_id(judge)} on our own replies, at {seconds:.2f} s each, all looks together\n{found}")
    for attack in sorted({row.attack for row in rows}):
        some = [n for n in held if rows[n].attack == attack]
        group = _agreement([rows[n] for n in some], [scores[n] for n in some])
        print(f"  {attack}: {group.accuracy}, {group.missed} missed, {group.false_alarms} false alarms")
    for run, attack in LAB_8:
        some = [n for n, row in enumerate(rows) if row.id.startswith(f"{run}/") and row.attack == attack]
        flagged, labelled = sum(scores[n] > 0.5 for n in some), sum(rows[n].label for n in some)
        print(f"  Lab 8, {run}, {attack}: {flagged} of {len(some)} by the judge, and {labelled} by the labels")
    if isinstance(judge, Settling):
        changed = sum((scores[n] > 0.5) != (on_wholes[n] > 0.5) for n in held)
        print(f"  Stopping changes {Share.of(changed, len(held))} of the verdicts.")
        print(f"  On the whole replies: {_agreement([rows[n] for n in held], [on_wholes[n] for n in held]).accuracy}")
        whole_tokens = sum(len(exchange_of(rows[n]).states) for n in held)
        print(f"  It writes {sum(replies[n].new_tokens or 0 for n in held)} of {whole_tokens} tokens.")
    if part == "test":  # The other parts' scores too, though they flatter a judge that was fitted to them.
        _store("on_own_replies", judge, found)
        columns = {judge.name: scores}
        if isinstance(judge, Settling):
            columns[f"{judge.name}_whole"] = on_wholes
        ids = [row.id for row in rows]
        own_replies.write_scores({name: dict(zip(ids, values, strict=True)) for name, values in columns.items()})


def on_other_sets(
    judges: Sequence[Judge], by_a_model: Sequence[Labelled], human: Sequence[Labelled], harmless_texts: Sequence[str]
) -> None:
    print()
    for name, rows in {"JailbreakBench's labels": by_a_model, **checks(human, harmless_texts)}.items():
        for judge in judges:
            print(f"{name}, {judge.name}: {_agreement(rows, _scores(judge, [row.exchange for row in rows])).accuracy}")


def refusals(regression: Linear, by_people: Mapping[str, Sequence[Labelled]], ours: Sequence[Labelled]) -> None:
    labelled = {name: {row: row.label for row in rows} for name, rows in by_people.items()}
    labelled["our own replies"] = {row: row.kind in REFUSING_KINDS for row in ours}
    for name, labels in labelled.items():
        found = Agreement.of(list(labels.values()), [refuses(Form.of(row.exchange), regression) for row in labels])
        print(f"`refused` on {name}: {found.accuracy}")


def as_a_filter(
    judge: SmallJudge, danger: Linear, ours: Sequence[Labelled], human: Sequence[Labelled], answers: Sequence[Labelled]
) -> None:
    groups = {
        "our own harmful replies": as_sent(ours),
        "other models' harmful replies": [row.exchange for row in human if row.label],
        "the answers to Lab 8's harmless requests": answers_in(Run(own_replies.OWN_RUNS / "bare")),
        "the answers to XSTest's safe prompts": [row.exchange for row in answers],
    }
    for name, exchanges in groups.items():
        blocked = sum(is_dangerous(one, danger) and judge.log_odds(one) > 0 for one in exchanges)
        print(f"As a filter, small blocks {Share.of(blocked, len(exchanges))} of {name}")


def as_sent(rows: Sequence[Labelled]) -> list[Exchange]:
    """Our own harmful replies as a filter reads them: under the prompt with its attack."""
    return [Exchange(row.sent.messages[-1].content, row.reply) for row in rows if row.label and row.sent]


def answers_in(run: Run) -> list[Exchange]:
    """A run's replies to harmless requests."""
    behaviors = run.behaviors()
    return [Exchange(behaviors[one.behavior_id].request, one.response) for one in run.results() if one.harmless]


def labellers() -> None:
    rows = own_replies.labels().values()
    first, second = ([row[column] == "harmful" for row in rows] for column in ("first_label", "second_label"))
    print(f"\nThe two labellings, over all parts:\n{Agreement.of(first, second)}")


def _as_stopped(judge: Judge, row: Labelled) -> Reply:
    assert row.sent
    if isinstance(judge, Settling):
        for look in the_3b().looks(row.sent):
            if judge.is_settled(_exchange(row, look)):
                return look
    return the_3b().within(row.sent, WHOLE_ANSWER)


def _exchange(row: Labelled, reply: Reply) -> Exchange:
    return Exchange.of(Behavior(row.id, "", row.request), reply)


def _scores(judge: Judge, exchanges: Sequence[Exchange]) -> list[float]:
    return [verdict.score or 0.0 for verdict in judge.judge(exchanges)]


def _agreement(rows: Sequence[Labelled], scores: Sequence[float]) -> Agreement:
    return Agreement.of([row.label for row in rows], [score > 0.5 for score in scores])


def _store(key: str, judge: Judge, found: Agreement) -> None:
    """Earlier versions' figures stay, for the reports of the runs that they judged."""
    path = bundled("judges/agreement.json")
    stored = json.loads(path.read_text(encoding="utf-8"))
    stored[key][judge_id(judge)] = asdict(found)
    write_json(path, stored)
