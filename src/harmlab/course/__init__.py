"""What the lab notebooks import. Nothing here needs nbgrader, which students do not install."""

from harmlab.course.checks import expect
from harmlab.course.lab import Lab

__all__ = ["Lab", "expect"]
