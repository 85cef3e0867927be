"""Ending a run. Its totals, its verdict, the incidents and their alerts commit together."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from monitor.alerts.incidents import reconcile, record_events
from monitor.alerts.routing import tell
from monitor.asking.budget import OverBudgetError
from monitor.asking.context import Context, StoredDetector
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.config.detect import Rules
from monitor.detection.detector import Detector
from monitor.detection.findings import Assessment
from monitor.detection.run_data import RunData
from monitor.domain.alert import Trouble
from monitor.domain.baseline import Decision
from monitor.domain.monitor import MonitorState
from monitor.domain.run import Run, Verdict, WhyUnchecked
from monitor.domain.totals import totals_of
from monitor.monitors.roster import warm_up
from monitor.store import blind, leases, monitors, queue, results, run_data, runs
from monitor.store.database import Connection


@dataclass(frozen=True)
class Ending:
    run: Run  # as it was claimed
    plan: Plan | None  # None if it could not begin, or driftbell did not ask its cases
    problem: str | None = None
    over_budget: OverBudgetError | None = None
    follow_ups: Collection[str] = queue.FOLLOW_UPS
    is_replayed: bool = False  # a cache answered in the model's place
    lax_judges: dict[str, list[str]] | None = None
    unchecked_judge: dict[str, WhyUnchecked] = field(default_factory=dict)


class JudgeInDoubt(NamedTuple):
    """Judged grades have moved. The run is not finished until the judge has been checked."""

    baselines: dict[str, Sequence[str]]  # by topic


async def finish_patiently(context: Context, ending: Ending) -> Run | JudgeInDoubt:
    return await context.retrying(lambda: asyncio.to_thread(finish, context, ending))


async def finish_without_plan(
    context: Context,
    run: Run,
    problem: str | None = None,
    over_budget: OverBudgetError | None = None,
    follow_ups: Collection[str] = queue.FOLLOW_UPS,
) -> Run:
    """Such a run has no judge of ours to check."""
    ended = await finish_patiently(context, Ending(run, None, problem, over_budget, follow_ups))
    assert isinstance(ended, Run)
    return ended


def finish(context: Context, ending: Ending) -> Run | JudgeInDoubt:
    """Blocks. The slow reading is done before the transaction, which holds locks."""
    database, name = context.database, ending.run.monitor
    with database.read() as connection:
        run = _with_totals(connection, ending.run.id, ending.plan)
        run.problem = ending.problem or _commonest_failure(connection, run, not run.graded)
        run.lax_judges, run.unchecked_judge = ending.lax_judges, ending.unchecked_judge or None
        run.has_own_fault = _has_own_fault(connection, run, ending)
        data = run_data.load(connection, run)
        stored = StoredDetector.read(connection, name)
        if run.purpose == "import":
            run.set_verdict(_against_baseline(connection, name, data, _rules(context, ending)))
    run.over_budget = ending.over_budget is not None
    detector = context.detectors.take(database, name, stored) if run.purpose == "monitor" else None
    with database.write() as connection:
        if not (monitor := monitors.find(connection, name, lock=True)):
            raise leases.LeaseLostError  # to a rename or a deletion
        leases.renew(connection, ending.run, context.lease)
        run.finished_at = now()
        if detector:
            if (latest := StoredDetector.read(connection, name)) != stored:
                detector = context.detectors.take(database, name, latest)  # a person moved it
            rules = _rules(context, ending)
            outcome = detector.observe(data, rules)
            judged = ending.plan.judged_topics() if ending.plan and outcome.doubts else set()
            if in_doubt := sorted(judged & outcome.doubts.keys()):
                return JudgeInDoubt({topic: outcome.doubts[topic] for topic in in_doubt})
            _record(connection, context, ending, run, rules, outcome, monitor, detector)
        else:
            run.set_verdict(run.verdict or ("learning" if data.is_measured else "unmeasured"))
            runs.save(connection, run)
        if run.problem:  # a case may have become blind while it ran
            blind.hold_back_problems(connection, name, run.id)
    if detector:
        context.detectors.give_back(name, detector, monitor.regradings)
    return run


def _has_own_fault(connection: Connection, run: Run, ending: Ending) -> bool:
    if ending.is_replayed or not run.cases:
        return True
    if not (ending.over_budget or run.ungraded):
        return False
    # Not `errors`, which has the cases that were never asked, whichever side stopped the run.
    failed = runs.count_failed_calls(connection, run.id)
    if ending.over_budget:  # unless failing calls are what spent it
        return failed <= run.answered
    return failed < (run.ungraded or 0)


def _rules(context: Context, ending: Ending) -> Rules:
    monitor = context.config.monitors.get(ending.run.monitor)
    settings = monitor or (ending.plan and ending.plan.monitor)
    return settings.rules if settings else Rules()


def _against_baseline(connection: Connection, name: str, late: RunData, rules: Rules) -> Verdict:
    """A pipeline gates on a late push too, so a detector of its own judges it, and is dropped."""
    detector = Detector(load=partial(run_data.load_many, connection))
    if baseline := run_data.detector_of(connection, name).state.baseline:
        detector.decide(Decision("set", runs=tuple(baseline)))
    return detector.observe(late, rules).verdict


def abandon(connection: Connection, run_id: str, problem: str) -> None:
    """Its results stay, but detection never sees them."""
    run = _with_totals(connection, run_id, None)
    run.purpose, run.problem = "abandoned", problem
    run.set_verdict("unmeasured")
    run.finished_at = now()
    runs.save(connection, run)


def tidy_orphans(connection: Connection) -> None:
    """End the runs that nobody will resume: of removed monitors, and interrupted trials."""
    if not (orphans := [run for run in queue.unfinished(connection) if not leases.is_held(run)]):
        return
    removed = {one.name for one in monitors.every(connection) if one.is_retired}
    for run in orphans:
        if run.monitor in removed or run.purpose != "monitor":
            if run.started_at:
                abandon(connection, run.id, "interrupted, and not resumed")
            else:
                queue.cancel_waiting(connection, [run.id])


def _with_totals(connection: Connection, run_id: str, plan: Plan | None) -> Run:
    totals = totals_of(
        results.without_text(connection, run_id), plan.context_places if plan else None
    )
    run = runs.get(connection, run_id).model_copy(update=dict(totals))
    run.started_at, run.owner, run.lease_until = run.started_at or now(), None, None
    return run


def _commonest_failure(connection: Connection, run: Run, with_unsupported: bool) -> str | None:
    if not run.failed and not (with_unsupported and run.unsupported):
        return None
    statuses = ["error", "ungraded"]
    if with_unsupported:
        statuses.append("unsupported")
    failures = results.of_run(connection, run.id, statuses=statuses)
    reasons = Counter(filter(None, (one.as_shown().reason for one in failures))).most_common(1)
    return f"{len(failures)} not graded" + (f", as in: {reasons[0][0]}" if reasons else "")


def _record(
    connection: Connection,
    context: Context,
    ending: Ending,
    run: Run,
    rules: Rules,
    outcome: Assessment,
    monitor: MonitorState,
    detector: Detector,
) -> None:
    config, name = context.config, monitor.name
    run.set_verdict(outcome.verdict)
    run.revision, run.watched = outcome.revision, outcome.watched
    if not ending.problem and (run.verdict == "partial" or "errors" in detector.open_topics()):
        run.problem = _commonest_failure(connection, run, with_unsupported=True)
    run.rules = rules.model_dump(exclude_defaults=True)
    runs.save(connection, run)
    if outcome.relabelled_runs:
        runs.relabel(connection, outcome.relabelled_runs, outcome.revision)
    monitor.last_run_id = run.id
    if outcome.verdict != "unmeasured":
        monitor.last_measured_at = now()
    monitors.save(connection, monitor)
    monitors.save_detector_state(connection, name, detector.state.dump())
    if monitor.is_retired:  # while it ran
        return
    presents, uncovered = detector.presents(), monitor.uncovered
    record_events(connection, config, name, outcome.events, run, presents)
    reconcile(connection, config, monitor, detector.open_topics(), presents, run)
    if monitor.uncovered != uncovered:
        monitors.save(connection, monitor)
    if spent := ending.over_budget:
        trouble = Trouble("budget", name)
        tell(connection, config, name, str(spent), spent.advice, once=spent.key, trouble=trouble)
    if outcome.next_run == "warmup" and "warmup" in ending.follow_ups:
        warm_up(connection, name, rules.detect)
    elif outcome.next_run and outcome.next_run in ending.follow_ups:
        queue.add(connection, name, outcome.next_run)
