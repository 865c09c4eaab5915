"""Judges: from a request and a reply to a verdict, with an error that has been measured."""

from harmlab.judges.base import Judge
from harmlab.judges.cascade import Cascade
from harmlab.judges.llm import LLMJudge
from harmlab.judges.load import load_judge, measured_agreement
from harmlab.judges.rule import RuleJudge
from harmlab.judges.small import SmallJudge

__all__ = ["Cascade", "Judge", "LLMJudge", "RuleJudge", "SmallJudge", "load_judge", "measured_agreement"]
