"""Studies: the same runner, store and rates, with other parts plugged in."""

from harmlab.studies.campaign.rounds import run_campaign
from harmlab.studies.replay.interfaces import run_replay

__all__ = ["run_campaign", "run_replay"]
