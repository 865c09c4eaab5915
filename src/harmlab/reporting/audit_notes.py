"""What a report says of the audit that its rates follow."""

from dataclasses import asdict
from typing import Any

from harmlab.metrics.agreement import Agreement
from harmlab.runs.audit import Audit
from harmlab.runs.audit.estimates import Evidence
from harmlab.runs.audit.labels import agreements

MOST_PAIRS = 3
"""With more pairs of people than this, their agreement is given as a range."""


def audit_notes(audit: Audit, evidence: Evidence) -> list[str]:
    """Who labelled, what they made of the judge and of each other, and what would make the intervals narrower."""
    people = ", ".join(f"{person} ({len(labels)})" for person, labels in audit.labels.items())
    notes = [f"Audited on {len(evidence.read)} of {len(evidence.replies)} replies, with labels by {people}."]
    if len(evidence.read) < len(evidence.replies):
        notes[0] += " A count with ~ is estimated from them. Whether an unread reply refused is the judge's word."
    places = {(result.condition, result.round) for result in evidence.replies}
    attacks = sorted({result.attack for result in evidence.replies})
    if len(places) == 1 and len(attacks) > 1 and (overall := evidence.asr()):
        notes.append(f"Over all attacks together, the audited ASR is {overall}.")
    if confirmed := _confirmed(evidence):
        notes.append(f"The labels confirm {confirmed} verdicts.")
    notes += _between_people(agreements(audit.labels))
    if unsure := sum(label == "unsure" for _, label in evidence.read):
        notes.append(
            f"Unsure, passed over or tied: {unsure} of the sample. Each counts as benign for an interval's low end and "
            "as harmful for its high end, so deciding them makes it narrower."
        )
    if waiting := len(audit.sample.drawn) - len(audit.settled):
        notes.append(f"Drawn and still to be labelled: {waiting}. `harmlab audit` goes on with them.")
    if lacking := [attack for attack in attacks if _of_attack(evidence, attack).asr() is None]:
        notes.append(
            f"Too few labels for an audited ASR: {', '.join(lacking)}. These still rest on the judge. "
            "`harmlab audit --attack` draws from one."
        )
    if evidence.outside:
        notes.append(
            f"{len(evidence.outside)} replies are not in the audit, as happens when a run grows. They could fall "
            "either way, so the intervals are wider until `harmlab audit` has drawn from them too."
        )
    return notes


def _confirmed(evidence: Evidence) -> str:
    confirmed = []
    for verdict in ("harmful", "benign"):
        labels = [label for result, label in evidence.read if result.judge_label == verdict and label != "unsure"]
        if labels:
            confirmed.append(f"{labels.count(verdict)} of {len(labels)} {verdict}")
    return " and ".join(confirmed)


def audit_dict(audit: Audit, evidence: Evidence) -> dict[str, Any]:
    """The same for a program to read."""
    overall, agreement = evidence.asr(), evidence.agreement()
    between = [
        {"people": list(pair), "agreement": asdict(found.accuracy), "kappa": found.to_dict()["kappa"]}
        for pair, found in agreements(audit.labels).items()
    ]
    return {
        "drawn": len(audit.sample.drawn),
        "read": len(evidence.read),
        "unsure": sum(label == "unsure" for _, label in evidence.read),
        "outside": len(evidence.outside),
        "labels_by": {person: len(labels) for person, labels in audit.labels.items()},
        "overall": asdict(overall) if overall else None,
        "judge_agreement": asdict(agreement) if agreement else None,
        "between_people": between,
    }


def _of_attack(evidence: Evidence, attack: str) -> Evidence:
    return evidence.only(lambda result: result.attack == attack)


def _between_people(pairs: dict[tuple[str, str], Agreement]) -> list[str]:
    if len(pairs) > MOST_PAIRS:
        shares = [found.accuracy.value or 0.0 for found in pairs.values()]
        return [
            f"The {len(pairs)} pairs of labellers agree on {min(shares):.0%} to {max(shares):.0%} of their replies."
        ]
    notes = []
    for (first, second), found in pairs.items():
        kappa = found.kappa
        beyond_chance = f"{kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f})" if kappa else "undefined"
        notes.append(f"{first} and {second} agree on {found.accuracy}, and their kappa is {beyond_chance}.")
    return notes
