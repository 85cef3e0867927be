"""Grading one reply with all of its case's graders. A grader that breaks gives `ungraded`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

from monitor.domain import documents
from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade, Grade
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.values import as_text
from monitor.formats import shorten
from monitor.graders.base import Grader, same_name
from monitor.graders.json_values import find_json
from monitor.graders.judge import Judge
from monitor.graders.remote import Remote
from monitor.graders.similarity import References, ReferenceStore, Similarity
from monitor.waiting import in_own_thread

AskJudge = Callable[[str, Request], Awaitable[Reply]]

GRADER_SECONDS = 120
THREADS = 4
ROUNDING = 1e-9  # so that 4 of 5 reaches a threshold of 0.8, however it was worked out
LONG_REPLY = 2000  # characters; even a quick grader takes a millisecond or more beyond this


def revision_of(graders: Sequence[Grader]) -> int:
    """One number for a case's graders, which starts at 1 and rises when any of them is revised."""
    return 1 + sum(grader.revision - 1 for grader in graders)


class Grading:
    def __init__(
        self, ask_judge: AskJudge | None = None, store: ReferenceStore | None = None
    ) -> None:
        self._ask_judge, self._references = ask_judge, References(store)
        self._threads = asyncio.Semaphore(THREADS)
        self._last_grades: dict[int, Grade] = {}  # by the grader's id

    def judged_by(self, ask_judge: AskJudge) -> "Grading":
        """With the same threads and references, and another way to ask a judge."""
        other = copy(self)
        other._ask_judge = ask_judge
        return other

    async def grade(
        self, graders: Sequence[Grader], case: Case, reply: Reply, unfinished: str | None = None
    ) -> CaseGrade:
        """All must pass. `unfinished` says why the reply is no answer, which none may pass.

        Judges come last, so that none is paid to pass a reply that has failed. Scores are given
        all the same, or their mean would leave the worst replies out.
        """
        grades: list[Grade] = []
        scores: dict[str, float] = {}
        graders = sorted(graders, key=_turn)
        first_remote = next((one for one in graders if isinstance(one, Remote)), None)
        for grader in graders:
            if grader.gives_score is False and any(one.correct is False for one in grades):
                continue
            grade = await self._grade(grader, case, reply, unfinished)
            if isinstance(grader, Remote) and grader is not first_remote:
                # Or a run's judge would seem to change as more replies fail and skip the first.
                grade = replace(grade, judge_model=None)
            if grade.score is not None and grader.score_name in scores:
                grade = replace(
                    grade, correct=None, score=None, reason=same_name(grader.score_name)
                )
            if grade.score is not None:
                scores[grader.score_name] = grade.score
            grades.append(grade)
        return _combined(grades, scores)

    async def _grade(
        self, grader: Grader, case: Case, reply: Reply, unfinished: str | None
    ) -> Grade:
        if unfinished:
            return await self._lowest(grader, case, unfinished)
        try:
            part = part_of(reply, grader)
        except ValueError as error:
            return await self._lowest(grader, case, f"{grader.label or 'field'}: {error}")
        grade = finish(grader, await self._one(grader, case, part))
        if grade.is_given:
            self._last_grades[id(grader)] = grade
        return grade

    async def _lowest(self, grader: Grader, case: Case, reason: str) -> Grade:
        """For a reply with nothing to grade. It is not negated, since that would pass it."""
        gives_score, gives_verdict = grader.gives_score, not grader.gives_only_score
        if gives_score is None:  # a user's function, which only a grade of its own can tell about
            known = self._last_grades.get(id(grader))
            known = known or finish(grader, await self._one(grader, case, Reply()))
            gives_score, gives_verdict = known.score is not None, known.correct is not None
        return Grade(False if gives_verdict else None, reason, score=0.0 if gives_score else None)

    async def _one(self, grader: Grader, case: Case, reply: Reply) -> Grade:
        if isinstance(grader, Judge) and self._ask_judge:
            return await grader.judge(case, reply, partial(self._ask_judge, grader.endpoint))
        if isinstance(grader, Similarity) and self._ask_judge:
            ask = partial(self._ask_judge, grader.endpoint)
            return await grader.compare(case, reply, ask, self._references)
        if not grader.slow and len(reply.text) < LONG_REPLY:
            return _guarded(grader, case, reply)
        seconds = None if grader.limits_itself else GRADER_SECONDS
        try:
            async with self._threads, asyncio.timeout(seconds):
                return await in_own_thread(_guarded, grader, case, reply)
        except TimeoutError:
            return Grade(None, f"the grader did not finish within {GRADER_SECONDS} s")


def _turn(grader: Grader) -> tuple[bool, bool]:
    return isinstance(grader, Remote), isinstance(grader, Similarity)


def part_of(reply: Reply, grader: Grader) -> Reply:
    """With the grader's `field` as its text. A model has no document but the JSON that it wrote."""
    if grader.field is None:
        return reply
    document = documents.parse(reply.text) if reply.document is None else reply.document
    if grader.gives_score and reply.document is None and not isinstance(document, dict | list):
        with suppress(ValueError):  # a fence around it is no reason for a score of 0
            document = find_json(reply.text)
    return replace(reply, text=as_text(documents.find(grader.field, document)))


def _guarded(grader: Grader, case: Case, reply: Reply) -> Grade:
    try:
        return grader.grade(case, reply)
    except (Exception, SystemExit) as error:
        return Grade(None, shorten(f"the grader failed: {type(error).__name__}: {error}", 300))


def _is_a_score(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1


def finish(grader: Grader, grade: Grade) -> Grade:
    """Apply the options that all graders share."""
    correct, reason, score = grade.correct, grade.reason, grade.score
    if score is not None and not _is_a_score(score):
        reason = f"the score is {score!r:.60}, not a number from 0 to 1"
        correct = score = None
    else:
        if score is not None and grader.pass_mark is not None:
            reaches = bool(score >= grader.pass_mark - ROUNDING)
            correct = correct is not False and reaches
            if not reaches:
                reason = f"scores {score:.3g}, under {grader.pass_mark:g}: {reason}"
        if grader.negate and correct is not None:
            reason = f"{reason}, which is not allowed" if correct else reason
            correct = not correct
        if grader.negate and score is not None:
            score = 1 - score
    reason = f"{grader.label}: {reason}" if grader.label else reason
    return replace(
        grade, correct=correct, reason=reason, score=None if score is None else float(score)
    )


def _combined(grades: Sequence[Grade], scores: dict[str, float]) -> CaseGrade:
    """A failure stands even if another grader broke, since a bad reply may be what broke it."""
    failed = [grade for grade in grades if grade.correct is False]
    undecided = [grade for grade in grades if not grade.is_given]
    if undecided and not failed:
        return _with_costs(CaseGrade(None, _reasons(undecided)), grades)
    correct = None
    if any(grade.correct is not None for grade in grades):
        correct = not failed
    scored = [grade for grade in grades if grade.score is not None]
    reason = _reasons([*failed, *scored] if failed else grades)
    return _with_costs(CaseGrade(correct, reason, scores=scores), grades)


def _reasons(grades: Sequence[Grade]) -> str:
    return "; ".join(dict.fromkeys(grade.reason for grade in grades if grade.reason))


def _with_costs(whole: CaseGrade, grades: Sequence[Grade]) -> CaseGrade:
    costs = [grade.judge_cost_usd for grade in grades if grade.judge_cost_usd is not None]
    model = next((grade.judge_model for grade in grades if grade.judge_model), None)
    return replace(whole, judge_model=model, judge_cost_usd=sum(costs) if costs else None)
