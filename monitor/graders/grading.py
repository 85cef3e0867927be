"""Grading one reply with all of its case's graders. A grader that breaks gives `ungraded`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from monitor.domain import documents
from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.values import as_text
from monitor.formats import shorten
from monitor.graders.base import Grader
from monitor.graders.judge import Judge
from monitor.waiting import in_own_thread

AskJudge = Callable[[str, Request], Awaitable[Reply]]

GRADER_SECONDS = 120
THREADS = 4
LONG_REPLY = 2000  # characters; even a quick grader takes a millisecond or more beyond this


def revision_of(graders: Sequence[Grader]) -> int:
    """One number for a case's graders, which starts at 1 and rises when any of them is revised."""
    return 1 + sum(grader.revision - 1 for grader in graders)


class Grading:
    def __init__(self, ask_judge: AskJudge | None = None) -> None:
        self._ask_judge = ask_judge
        self._threads = asyncio.Semaphore(THREADS)

    def judged_by(self, ask_judge: AskJudge) -> "Grading":
        """With the same threads, and another way to ask a judge."""
        other = copy(self)
        other._ask_judge = ask_judge
        return other

    async def grade(self, graders: Sequence[Grader], case: Case, reply: Reply) -> Grade:
        """All must pass. Judges come last, so that none is paid for a reply that has failed."""
        if not graders:  # the reply is wanted as a reference
            return Grade(None)
        grades = []
        for grader in sorted(graders, key=lambda grader: isinstance(grader, Judge)):
            try:
                part = _part(reply, grader.field)
            except ValueError as error:  # not negated: a part that has gone missing never passes
                grades.append(Grade(False, f"{grader.label or 'field'}: {error}"))
            else:
                grades.append(_finish(grader, await self._one(grader, case, part)))
            if grades[-1].correct is False:
                break
        failed = [grade for grade in grades if grade.correct is False]
        undecided = [grade for grade in grades if grade.correct is None]
        deciding = failed or undecided or grades
        costs = [grade.judge_cost_usd for grade in grades if grade.judge_cost_usd is not None]
        return Grade(
            deciding[0].correct,
            "; ".join(grade.reason for grade in deciding),
            next((grade.judge_model for grade in grades if grade.judge_model), None),
            sum(costs) if costs else None,
        )

    async def _one(self, grader: Grader, case: Case, reply: Reply) -> Grade:
        if isinstance(grader, Judge) and self._ask_judge:
            return await grader.judge(case, reply, partial(self._ask_judge, grader.endpoint))
        if not grader.slow and len(reply.text) < LONG_REPLY:
            return _guarded(grader, case, reply)
        seconds = None if grader.limits_itself else GRADER_SECONDS
        try:
            async with self._threads, asyncio.timeout(seconds):
                return await in_own_thread(_guarded, grader, case, reply)
        except TimeoutError:
            return Grade(None, f"the grader did not finish within {GRADER_SECONDS} s")


def _part(reply: Reply, path: str | None) -> Reply:
    """With the part at `path` as its text. A model has no document but the JSON that it wrote."""
    if path is None:
        return reply
    document = documents.parse(reply.text) if reply.document is None else reply.document
    return replace(reply, text=as_text(documents.find(path, document)))


def _guarded(grader: Grader, case: Case, reply: Reply) -> Grade:
    try:
        return grader.grade(case, reply)
    except (Exception, SystemExit) as error:
        return Grade(None, shorten(f"the grader failed: {type(error).__name__}: {error}", 300))


def _finish(grader: Grader, grade: Grade) -> Grade:
    if grader.negate and grade.correct is not None:
        reason = f"{grade.reason}, which is not allowed" if grade.correct else grade.reason
        grade = replace(grade, correct=not grade.correct, reason=reason)
    return replace(grade, reason=f"{grader.label}: {grade.reason}") if grader.label else grade
