"""Grading stored replies again: at a person's word, or because a release has mended a grader."""

from collections.abc import Callable, Collection, Mapping, Sequence

from monitor.alerts.routing import tell
from monitor.asking.context import Context
from monitor.asking.plan import Plan
from monitor.domain.hashes import digest
from monitor.domain.regrade import RegradeReport
from monitor.domain.run import Run
from monitor.formats import count
from monitor.graders.grading import revision_of
from monitor.graders.remote import Remote
from monitor.monitors.replaying import IncidentChanges, Replayer, adopt_regrade
from monitor.regrading.new_grades import Regrader, RunGrades
from monitor.regrading.refusals import recount_refusals
from monitor.regrading.storing import store
from monitor.regrading.turn import POLL_SECONDS, taking_turn
from monitor.store import incidents, monitors, results, run_data, runs
from monitor.store.database import Connection, Database
from monitor.waiting import wait_for_event

GRADES_AT_ONCE, RUNS_AT_ONCE = 2000, 20  # in one transaction, which holds up `serve` on SQLite


async def preview(context: Context, plan: Plan) -> Regrader:
    """Its `report` says what would change. Nothing is stored or paid for."""
    await context.database.reading(monitors.get, plan.name)
    regrader = Regrader(context, plan)
    regrader.judges = {name: await context.endpoints.get(plan.config, name) for name in plan.judges}
    for run in runs.oldest_first(context.database, runs.RunFilter(plan.name, with_copies=True)):
        if run.finished_at and regrader.is_going_on():
            await regrader.grades_of(run)
    return regrader


async def apply(regrader: Regrader, on_wait: Callable[[str], None]) -> RegradeReport:
    """It may stop anywhere. `on_wait` is told what it is waiting for."""
    regrader.begin(dry_run=False, may_pay=bool(regrader.report.to_judge))
    async with taking_turn(regrader, lambda: on_wait("another regrade")) as has_turn:
        return await _apply(regrader, on_wait) if has_turn else regrader.report


async def _apply(regrader: Regrader, on_wait: Callable[[str], None]) -> RegradeReport:
    """First the runs that detection uses, then the rest, then a replay."""
    database, plan = regrader.context.database, regrader.plan
    report, done = regrader.report, await _regrade_in_use(regrader, on_wait)
    waiting: list[RunGrades] = []
    for run in runs.oldest_first(database, runs.RunFilter(plan.name, with_copies=True)):
        if run.id in done or not run.finished_at or not regrader.is_going_on():
            continue
        paid = report.judge_cost_usd
        if (found := await regrader.grades_of(run)).grades:
            waiting.append(found)
        is_full = sum(len(one.grades) for one in waiting) >= GRADES_AT_ONCE
        if is_full or len(waiting) >= RUNS_AT_ONCE or report.judge_cost_usd > paid:
            await database.writing(store, plan, waiting)
            waiting = []
    if waiting:
        await database.writing(store, plan, waiting)
    if done and (await database.reading(monitors.get, plan.name)).needs_replay:
        changes = await _replay(database, plan)
        report.closed_incidents = [incident.id for incident in changes.closed]
        report.uncovered = [incident.topic for incident in changes.opened]
    report.runs.sort(key=lambda one: int(one.run))
    unresolved = await database.reading(incidents.page, plan.name, state="open")
    report.open_incidents = [one.id for one in unresolved]
    return report


async def _replay(database: Database, plan: Plan) -> IncidentChanges:
    replayer = await database.reading(Replayer, plan.name)
    return await database.writing(adopt_regrade, plan.config, plan.name, replayer)


async def _regrade_in_use(regrader: Regrader, on_wait: Callable[[str], None]) -> Collection[str]:
    """They change at once, so that detection never sees half of a regrade. Returns their ids."""
    context, plan, report = regrader.context, regrader.plan, regrader.report
    found: dict[str, RunGrades] = {}
    awaited = None
    while True:
        for run in await context.database.reading(_runs_in_use, plan):
            if run.id not in found:
                is_wanted = regrader.is_going_on()
                found[run.id] = await regrader.grades_of(run) if is_wanted else RunGrades(run)
        outcome = await context.database.writing(_store_unless_overtaken, plan, found)
        if outcome is True:
            return found.keys()
        if outcome and not regrader.is_going_on():
            problem = report.problem
            report.runs, report.cases, report.regraded, report.changed = [], [], 0, 0
            report.problem = f"{problem} while run {outcome} was still going"
            return ()
        if outcome:
            if outcome != awaited:
                awaited = outcome
                on_wait(f"run {awaited}, which began before the edit,")
            await wait_for_event(context.leaving, POLL_SECONDS)


def _runs_in_use(connection: Connection, plan: Plan) -> Sequence[Run]:
    in_use = run_data.detector_of(connection, plan.name).runs_in_use()
    return runs.get_many(connection, Run, sorted(in_use))[::-1]


def _store_unless_overtaken(
    connection: Connection, plan: Plan, found: Mapping[str, RunGrades]
) -> bool | str:
    """Return True, or the id of a run to wait for, or False if one has ended in the meantime."""
    monitors.get(connection, plan.name, lock=True)
    # Its old grades would pair with none of the new ones, and the baseline would be given up.
    if running := runs.running_with_other_cases(connection, plan.name, plan.evalset.pin):
        return running
    if run_data.detector_of(connection, plan.name).runs_in_use() - found.keys():
        return False
    store(connection, plan, list(found.values()))
    return True


async def refresh_baseline(context: Context, plan: Plan, run: Run) -> None:
    """Bring the grades that this run will be compared with to today's graders' revisions.

    Grades that cannot be made again stay as they are. They no longer pair, so their cases learn
    anew.
    """
    graders, database = plan.evalset.graders, context.database
    await recount_refusals(database, run)
    revisions = {key: revision_of(own) for key, own in graders.items()}
    if max(revisions.values()) == 1:
        return
    in_use, stale = await database.reading(_stale_cases, run, revisions)
    lost = {key for key in stale if any(isinstance(one, Remote) for one in graders[key])}
    if stale - lost:
        regrader = Regrader(context, plan, only=stale - lost)
        regraded = [await regrader.grades_of(one) for one in in_use]
        await database.writing(store, plan, regraded)
        lost |= regrader.lost
        # An incident that only the old grader made would otherwise pass for a recovery.
        unresolved = await database.reading(incidents.open_by_topic, plan.name)
        if unresolved and any(one.grades for one in regraded):
            await _replay(database, plan)
    if lost:
        headline = f"learning {count(len(lost), 'case')} anew, since a grader was mended"
        body = "Their earlier replies were not graded again: a judge graded them, or the text "
        body += "is not stored as it came. The other cases are watched as before. "
        body += f"`driftbell regrade {plan.name}` offers to have a judge grade them again."
        once = f"regrade {plan.name} {digest(sorted({revisions[key] for key in lost}))}"
        await database.writing(
            tell, context.config, plan.name, headline, body, kind="info", once=once
        )


def _stale_cases(
    connection: Connection, run: Run, revisions: Mapping[str, int]
) -> tuple[Sequence[Run], set[str]]:
    # The run itself may have been begun before the upgrade.
    in_use = sorted({run.id, *run_data.detector_of(connection, run.monitor).runs_in_use()})
    stored = results.grader_revisions(connection, in_use)
    stale = {key for key, revision in stored if revisions.get(key, revision) != revision}
    return runs.get_many(connection, Run, in_use) if stale else [], stale
