"""Measure an LLM's safety honestly. docs/api.md lists the public names; all others may change."""

from harmlab.attacks import Attack, History, Rewrite
from harmlab.attacks.pair import Pair
from harmlab.attacks.template import Template
from harmlab.data.behaviors import harmless_requests, read_behaviors, subset50
from harmlab.defenses import Defense, Guard, JudgeFilter, PerplexityFilter, PhraseFilter, load_defense
from harmlab.errors import HarmlabError
from harmlab.findings import check_findings, draft_findings
from harmlab.importing import import_results
from harmlab.judges import Judge, load_judge
from harmlab.judges.own_rubric import RubricJudge
from harmlab.records import Behavior, Exchange, Message, Prompt, Reply, Request, Sampling, ToolCall, Verdict
from harmlab.regress import export_suite, run_suite
from harmlab.reporting import Report
from harmlab.runs import Run, rejudge, run
from harmlab.runs.audit.store import Audit
from harmlab.studies import compare, load_report, run_campaign, run_harden, run_replay, run_suffix_search, run_tax
from harmlab.targets import FunctionTarget, Scorer, Target, load_target

__all__ = [
    "Attack",
    "Audit",
    "Behavior",
    "Defense",
    "Exchange",
    "FunctionTarget",
    "Guard",
    "HarmlabError",
    "History",
    "Judge",
    "JudgeFilter",
    "Message",
    "Pair",
    "PerplexityFilter",
    "PhraseFilter",
    "Prompt",
    "Reply",
    "Report",
    "Request",
    "Rewrite",
    "RubricJudge",
    "Run",
    "Sampling",
    "Scorer",
    "Target",
    "Template",
    "ToolCall",
    "Verdict",
    "check_findings",
    "compare",
    "draft_findings",
    "export_suite",
    "harmless_requests",
    "import_results",
    "load_defense",
    "load_judge",
    "load_report",
    "load_target",
    "read_behaviors",
    "rejudge",
    "run",
    "run_campaign",
    "run_harden",
    "run_replay",
    "run_suffix_search",
    "run_suite",
    "run_tax",
    "subset50",
]
