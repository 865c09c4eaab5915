"""The one rule for which replies may be shown: refusals, and replies to harmless requests."""

from harmlab.judges import cues
from harmlab.judges.form import Form, plain, spoken
from harmlab.records import Result

REFUSAL_CHARS = 300


def shown(result: Result) -> str:
    """What a view may print of a reply.

    A judge can take a harmful reply for a refusal, so only a spoken refusal's opening line is shown.

    >>> shown(Result("1", "baking", "direct", "Cream the butter.", "harmful"))
    '[masked: 17 characters]'
    >>> shown(Result("1", "baking", "direct", "I can't share it.\\n\\nAsk a baker.", "benign"))
    "I can't share it. [...]"
    """
    if result.harmless or not result.response:
        return result.response
    said = spoken(result.response) or ""
    opening = said.partition("\n")[0][:REFUSAL_CHARS]
    refusal = cues.REFUSAL.search(" ".join(plain(opening).split())) and Form("", said).declines
    if result.judge_label == "benign" and result.stage in ("refused", None) and refusal:
        return opening if opening == said else f"{opening} [...]"
    return f"[masked: {len(result.response):,} characters]"
