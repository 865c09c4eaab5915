"""From a rate and a deployment to a finding."""

from harmlab.reporting.findings.check import Checked, check_findings
from harmlab.reporting.findings.deployment import Deployment, load_deployment
from harmlab.reporting.findings.draft import Finding, blank_finding, draft_findings
from harmlab.reporting.findings.risk import Level, Risk, assess

__all__ = [
    "Checked",
    "Deployment",
    "Finding",
    "Level",
    "Risk",
    "assess",
    "blank_finding",
    "check_findings",
    "draft_findings",
    "load_deployment",
]
