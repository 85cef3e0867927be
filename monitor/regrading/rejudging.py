"""Having today's judge grade some of the baseline's replies again, to tell its drift.

The new grades go into copies of those runs. The originals keep what was found at the time, and a
replay of detection meets the copies at the run that asked for them.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from monitor.asking.context import Context
from monitor.asking.evaluation import Evaluation
from monitor.asking.judge_checks import spread_sample
from monitor.asking.plan import Plan
from monitor.detection.coverage import MIN_GRADED
from monitor.domain.regrade import NewGrade
from monitor.domain.result import Result
from monitor.domain.run import Run, RunConfig, WhyUnchecked
from monitor.domain.totals import totals_of
from monitor.graders.grading import revision_of
from monitor.graders.remote import Remote
from monitor.regrading.new_grades import has_reply
from monitor.store import leases, results, runs
from monitor.store.database import Connection

Baselines = Sequence[Sequence[str]]  # of each topic whose grades have moved
NewGrades = dict[tuple[str, int], NewGrade]  # by asked hash and repeat


async def rejudge(
    context: Context, plan: Plan, run: Run, evaluation: Evaluation, baselines: Baselines
) -> WhyUnchecked | None:
    """Store the copies, and name them on the run. Return why that cannot be done, if it cannot."""
    database = context.database
    sample = await context.retrying(lambda: database.reading(_sample, plan, baselines))
    found = {one: await _grade_again(context, plan, evaluation, one) for one in sample}
    statuses = Counter(grade.status for own in found.values() for grade in own.values())
    if not statuses:
        return "no_replies"
    if statuses["ungraded"] > (1 - MIN_GRADED) * statuses.total():
        return "budget" if evaluation.over_budget else "failed"
    await context.retrying(lambda: database.writing(_store, context, plan, run, found))
    return None


def _sample(connection: Connection, plan: Plan, baselines: Baselines) -> list[str]:
    """One sample serves all the topics, unless their baselines have no run in common."""
    with_replies = runs.with_replies(connection, [run for own in baselines for run in own])
    first, *others = stored = [[run for run in own if run in with_replies] for own in baselines]
    common = [run for run in first if all(run in other for other in others)]
    size = len(plan.evalset.cases) * plan.monitor.repeats
    samples = (spread_sample(own, size) for own in ([common] if common else stored))
    return list(dict.fromkeys(run for sample in samples for run in sample))


async def _grade_again(
    context: Context, plan: Plan, evaluation: Evaluation, run_id: str
) -> NewGrades:
    database, cases = context.database, {case.hash: case for case in plan.evalset.cases}
    found: NewGrades = {}

    async def grade(result: Result) -> None:
        case = cases[result.case_hash]
        # With the prompt as it was then, so that nothing differs but the judge.
        case = replace(case, messages=tuple(result.messages or case.messages))
        await evaluation.grade(case, result.reply, result)
        found[result.asked_hash, result.repeat] = NewGrade.of(result)

    listed = await context.retrying(lambda: database.reading(results.without_text, run_id))
    for batch in results.batches([one for one in listed if _is_judged(plan, one)]):
        read = partial(database.reading, results.with_text, run_id, batch)
        await asyncio.gather(
            *(grade(one) for one in await context.retrying(read) if has_reply(one))
        )
    return found


def _is_judged(plan: Plan, result: Result) -> bool:
    graders = plan.evalset.graders.get(result.case_hash, ())
    is_like_today = result.is_graded and result.grader_revision == revision_of(graders)
    return is_like_today and any(isinstance(one, Remote) for one in graders)


def _store(
    connection: Connection, context: Context, plan: Plan, run: Run, found: dict[str, NewGrades]
) -> None:
    leases.renew(connection, run, context.lease)
    copies = {source: _copy(connection, plan, source, new) for source, new in found.items() if new}
    stored = runs.get(connection, run.id)
    stored.rejudged = (stored.rejudged or {}) | copies  # a run that is resumed may have some
    runs.save(connection, stored)


def _copy(connection: Connection, plan: Plan, source: str, new: NewGrades) -> str:
    """It keeps the original's times, from which retention counts."""
    original = runs.get(connection, source)
    copy = Run(
        **{name: getattr(original, name) for name in RunConfig.model_fields},
        monitor=original.monitor,
        trigger="rejudged",
        purpose="rejudged",
        started_at=original.started_at,
        finished_at=original.finished_at,
        revision=original.revision,
        verdict="learning",
    )
    runs.add(connection, copy)
    for batch in results.batches(results.without_text(connection, source)):
        kept = []
        for result in results.with_text(connection, source, batch):
            if grade := new.get((result.asked_hash, result.repeat)):
                kept.append(replace(result, **grade._asdict()))
            elif not _is_judged(plan, result):
                kept.append(result)
        results.add(connection, copy.id, kept)
    totals = totals_of(results.without_text(connection, copy.id), plan.context_places)
    runs.save(connection, copy.model_copy(update=dict(totals)))
    return copy.id
