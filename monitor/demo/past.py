"""Days of simulated history to explore, graded and judged by the real code."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from monitor.asking.context import Context
from monitor.asking.evaluation import grade
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.demo import own_evals
from monitor.demo.model import SimulatedModel
from monitor.domain.price import cost
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.graders.grading import Grading
from monitor.monitors import roster
from monitor.running.finish import Ending, finish
from monitor.store import incidents, leases, results, runs

RUNS = 20
EVERY = timedelta(hours=6)
NIGHTS = 10  # of the team's own evals
SLOW_RUNS = range(11, 14)  # of the backup, which makes a past latency incident


async def make_past(context: Context, models: Mapping[str, SimulatedModel]) -> None:
    context = replace(context, config=replace(context.config, alerts={}))
    start = now() - RUNS * EVERY
    for number in range(RUNS):
        for name in ("simulated-core", "backup-core"):
            plan = context.planner.plan(context.config, name)
            model = models[plan.monitor.endpoint]
            if name.startswith("backup") and number in SLOW_RUNS:
                model = replace(model, speed=model.speed / 2.2)
            await _make_run(context, plan, model, start + number * EVERY)
    for night in range(NIGHTS, 0, -1):
        await own_evals.push_report(context, now() - timedelta(days=night), night, is_wordy=False)


async def _make_run(context: Context, plan: Plan, model: SimulatedModel, time: datetime) -> None:
    database, price = context.database, plan.config.endpoints[plan.monitor.endpoint].price
    assert price
    graded, grading = [], Grading()
    for position, case in enumerate(plan.evalset.cases):
        reply = model.answer(case)
        reply.price = price.model_dump(exclude_none=True)
        reply.cost_usd = cost(reply.price, reply.input_tokens, reply.output_tokens)
        graded.append(Result.of(case, position, 0, reply, None))
        await grade(grading, plan.evalset, case, reply, graded[-1])
    run = Run(monitor=plan.name, trigger="schedule", started_at=time, **dict(plan.run_config))
    with database.write() as connection:
        roster.enrol(connection, plan.config, plan.name)
        results.add_cases(connection, plan.setup, plan.evalset.cases)
        results.add(connection, runs.add(connection, run).id, graded)
        leases.take(connection, run, context.lease)
    finish(context, Ending(run, plan, follow_ups=()))
    with database.write() as connection:
        run = runs.get(connection, run.id)
        run.finished_at = time
        runs.save(connection, run)
        for incident in incidents.page(connection, plan.name):
            incident.opened_at = time if incident.opened_run == run.id else incident.opened_at
            incident.resolved_at = time if incident.resolved_run == run.id else incident.resolved_at
            incidents.save(connection, incident)
