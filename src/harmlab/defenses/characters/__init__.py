"""Three character models of one shape, in the spirit of makemore: fit, score, sample."""

from harmlab.defenses.characters.base import CharacterModel
from harmlab.defenses.characters.bigram import Bigram
from harmlab.defenses.characters.mlp import MLP
from harmlab.defenses.characters.ngram import NGram

__all__ = ["MLP", "Bigram", "CharacterModel", "NGram"]
