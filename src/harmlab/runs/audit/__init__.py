"""Audits: a person labels a sample of a run's replies, and the labels correct the judge."""

from harmlab.runs.audit.store import Audit

__all__ = ["Audit"]
