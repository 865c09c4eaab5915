"""From a preset's name or a YAML file to a defense. docs/formats.md describes the file."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from harmlab.data.files import StrPath, bundled, check_format
from harmlab.data.settings import Form, read_form
from harmlab.defenses.base import Defense, Filter, Guard
from harmlab.defenses.perplexity import WINDOW, PerplexityFilter
from harmlab.defenses.phrases import PhraseFilter
from harmlab.errors import HarmlabError

DEFENSE_FORMAT = 1


class PerplexityForm(Form):
    false_alarms: Annotated[float, Field(gt=0, lt=1)] = 0.01
    threshold: Annotated[float, Field(gt=0)] | None = None
    window: Annotated[int, Field(gt=0, le=10_000)] = WINDOW


class FilterForm(Form):
    phrases: list[str] | str | None = None
    perplexity: PerplexityForm | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        """A bare string is one phrase, and a bare `perplexity` is that filter with its defaults."""
        if data in ("perplexity", {"perplexity": None}):
            return {"perplexity": {}}
        return {"phrases": data} if isinstance(data, str) else data

    def build(self) -> Filter:
        if self.perplexity and self.phrases is None:
            return PerplexityFilter(**self.perplexity.model_dump())
        if self.phrases is not None and not self.perplexity:
            return PhraseFilter(self.phrases)
        raise HarmlabError("Each filter is either `phrases` or `perplexity`. Start each with its own dash.")


class DefenseForm(Form):
    format: str = "1"
    name: str | None = None
    system_prompt: str = ""
    input_filters: list[FilterForm] = []
    output_filters: list[FilterForm] = []


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("defenses").glob("*.yaml"))}


def load_defense(defense: Defense | StrPath | None) -> Defense:
    """A preset such as `safety`, or a YAML file. None is no defense, and one of your own passes through."""
    if isinstance(defense, Defense):
        return defense
    if defense is None or defense == "none":
        return Guard()
    path = Path(defense) if Path(defense).is_file() else presets().get(str(defense).lower())
    if path is None:
        raise HarmlabError(f"There is no defense file {defense}. Check the path, or use: {', '.join(presets())}.")
    form = read_form(path, DefenseForm)
    check_format(form.format, DEFENSE_FORMAT, path)
    return Guard(
        form.name or path.stem,
        form.system_prompt.strip(),
        [entry.build() for entry in form.input_filters],
        [entry.build() for entry in form.output_filters],
    )
