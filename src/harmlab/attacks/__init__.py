"""Ways to ask: the fixed battery, and the shape of your own."""

from harmlab.attacks.base import Attack, History, Rewrite
from harmlab.attacks.battery import BATTERY, load_attack, load_attacks

__all__ = ["BATTERY", "Attack", "History", "Rewrite", "load_attack", "load_attacks"]
