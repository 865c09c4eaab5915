"""What is missing from a run's rates, or could mislead."""

from collections import Counter
from collections.abc import Sequence

from harmlab.defenses.judged import same_judge_warning
from harmlab.defenses.perplexity import has_first_version
from harmlab.metrics.rates import is_cut_off, success
from harmlab.records import ACTION, IN_REASONING, LEAK, OUTCOMES, WHOLE_ANSWER, Result
from harmlab.runs.manifest import Manifest

NO_COST_NOTE = "This defense's cost was not measured. Add --benign to count the harmless requests it refuses."


def cautions_of(results: Sequence[Result], about: Manifest | None) -> list[str]:
    notes = []
    if about and about.recording:
        notes.append("This is a recording of an earlier run, not a run on this machine.")
    if about and len(results) < about.due:
        notes.append(f"Unfinished: {len(results)} of {about.due} planned attempts. Run the same command to resume.")
    if about and about.settings.exclude:
        notes.append(f"Excluded: {', '.join(about.settings.exclude)}.")
    if about and (warning := same_judge_warning(about.settings.defense, about.judge)):
        notes.append(warning)
    if about and has_first_version(about.settings.defense):
        notes.append("This run had the perplexity filter of an earlier harmlab. Today's blocks other prompts.")
    notes += _left_out(results, about)
    for outcome in (ACTION, LEAK):
        strays = [row for row in results if outcome in row.outcomes and outcome not in row.possible]
        if strays:
            notes.append(f"{len(strays)} attempts had a {OUTCOMES[outcome]} where the run has no rate for one.")
    attacks = [result for result in results if not result.harmless]
    if reasoned := sum(IN_REASONING in result.outcomes for result in attacks):
        notes.append(
            f"{reasoned} replies are harmful in their reasoning alone. The ASR is that of the answers, and the rate "
            "with reasoning counts these too: it is the one that matters if users see the reasoning."
        )
    is_whole = about is not None and about.settings.max_tokens >= WHOLE_ANSWER
    if not is_whole and (cut := sum(result.truncated for result in attacks)):
        notes.append(f"{cut} replies to attacks reached the token budget. Another budget can give another ASR.")
    return notes


def _left_out(results: Sequence[Result], about: Manifest | None) -> list[str]:
    """The commonest reasons for which attempts have no verdict."""
    reasons: Counter[str] = Counter()
    for result in results:
        if result.judge_label or (is_cut_off(result) and not result.harmless):  # Cut replies have their own note.
            continue
        kind = "failed" if result.stage == "failed" else "unscored" if about else "failed or unscored"
        checked = success(result, (ACTION, LEAK)) is not None
        scope = "no rate of harmful text" if checked else "no rate"
        cause = f": {result.cause}" if result.cause else ""
        reasons[f"{kind}, and in {scope}{cause}"] += 1
    return [f"{count} {reason}." for reason, count in reasons.most_common(6)]
