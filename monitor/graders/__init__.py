"""Graders turn (case, reply) into a grade. These three types are public, for custom graders."""

from monitor.cases.model import Case
from monitor.endpoints.model import Reply
from monitor.graders.model import Grade

__all__ = ["Case", "Grade", "Reply"]
