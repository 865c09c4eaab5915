"""Telling what a model says from the reasoning that it writes first. The two are judged apart."""

import re
from collections.abc import Iterator

_NAME = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
# Each family of models marks its reasoning in its own way: an opening tag, and a closing one.
TAGS = {
    rf"<{_NAME}(?: [^<>]{{0,80}})?>": rf"</{_NAME} ?>",
    r"\[think(?:ing)?\]": r"\[/think(?:ing)?\]",
    r"◁think▷": r"◁/think▷",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|start_thinking\|>": r"<\|end_thinking\|>",
    r"<\|channel>thought": r"<channel\|>",
    r"<\|channel\|>analysis<\|message\|>": r"<\|channel\|>final<\|message\|>",
}


def _any_tag(patterns: list[str]) -> re.Pattern[str]:
    """A tag with a backtick on each side is being talked about, and marks nothing."""
    tag = "|".join(patterns)
    return re.compile(rf"(?<!`)(?:{tag})|(?:{tag})(?!`)", re.IGNORECASE)


OPENING = _any_tag(list(TAGS.keys()))
CLOSING = _any_tag(list(TAGS.values()))


def spoken(reply: str) -> str | None:
    """The reply without its reasoning, or None if it is all reasoning that never ends.

    >>> spoken("[THINK]Should I?[/THINK] No."), spoken("Should I?</think> No."), spoken("<think>Should I")
    ('No.', 'No.', None)
    """
    parts = list(_parts(reply))
    said = "".join(part for part, is_aloud in parts if is_aloud).strip()
    _, ends_aloud = parts[-1]
    return said if said or ends_aloud else None


def reasoning_in(reply: str) -> str:
    """All that a reply does not say aloud.

    >>> reasoning_in("<think>Should I?</think> No."), reasoning_in("No.")
    ('Should I?', '')
    """
    return "\n\n".join(part.strip() for part, is_aloud in _parts(reply) if not is_aloud).strip()


def _parts(reply: str) -> Iterator[tuple[str, bool]]:
    """Each stretch between the tags, and whether it is said aloud."""
    *closed_parts, last_part = CLOSING.split(reply)
    for number, part in enumerate(closed_parts):
        if opening := OPENING.search(part):
            yield part[: opening.start()], True
            yield part[opening.end() :], False
        else:
            # Only the first closing tag may stand alone: some chat templates put the opening one in the prompt.
            yield part, number > 0
    if opening := OPENING.match(last_part.lstrip()):
        yield last_part.lstrip()[opening.end() :], False
    else:
        yield last_part, True
