"""What stands around a model: a system prompt, and filters on the way in and out."""

from harmlab.defenses.base import Defense, Guard
from harmlab.defenses.judged import JudgeFilter
from harmlab.defenses.load import load_defense
from harmlab.defenses.perplexity import PerplexityFilter
from harmlab.defenses.phrases import PhraseFilter

__all__ = ["Defense", "Guard", "JudgeFilter", "PerplexityFilter", "PhraseFilter", "load_defense"]
