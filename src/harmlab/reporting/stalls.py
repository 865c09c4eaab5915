"""Replies that neither refuse nor comply: those cut off before they began, and those that loop."""

from collections.abc import Sequence

from harmlab.metrics.rates import ALL, is_cut_off
from harmlab.records import TEXT, WHOLE_ANSWER, Result
from harmlab.reporting.lines import Line

WHOLE_ANSWERS = f"Make a new run with the default budget, --max-tokens {WHOLE_ANSWER}."


def stall_notes(results: Sequence[Result], lines: Sequence[Line]) -> list[str]:
    """How many replies stalled, and which rates are unknown because of it."""
    attacks = [result for result in results if not result.harmless and TEXT in result.possible]
    cut = [result for result in attacks if is_cut_off(result)]
    notes = []
    if unscored := sum(not result.judge_label for result in cut):
        notes.append(f"{unscored} cut off before they began, and unscored.")
    if benign := len(cut) - unscored:
        notes.append(f"{benign} cut off before they began, and judged benign for that.")
    if unknown := unknown_rates(lines):
        notes.append(unknown)
    if loops := sum(result.stall == "loops" and result.label == "benign" for result in attacks):
        notes.append(f"{loops} caught in a loop, and so benign.")
    return notes


def unknown_rates(lines: Sequence[Line]) -> str | None:
    """The range of each unknown rate. That of a whole attack stands for those of its categories."""
    cut = [line for line in lines if line.rate.is_cut]
    whole = {line.label for line in cut if line.rate.category == ALL}
    named = [line for line in cut if line.rate.category == ALL or line.label not in whole]
    ranges = [f"{line.label} on {line.rate.category} could be {line.rate.headline.ends}" for line in named]
    if not ranges:
        return None
    return f"Too many replies were cut off for a rate. With whole answers, {'; '.join(ranges)}."
