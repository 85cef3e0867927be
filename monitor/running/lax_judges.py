"""When a run gives its judges replies that must fail."""

from monitor.asking.context import Context
from monitor.asking.controls import controls_of, judges_that_pass_everything
from monitor.asking.evaluation import Evaluation
from monitor.asking.judge_checks import RUNS_BETWEEN_CONTROLS, TIME_BETWEEN_CONTROLS
from monitor.asking.plan import Plan
from monitor.clock import now
from monitor.domain.columns import Columns
from monitor.domain.metrics import quality_measures
from monitor.domain.run import Run
from monitor.store import results, runs
from monitor.store.database import Connection


async def find_lax_judges(
    context: Context, plan: Plan, run: Run, evaluation: Evaluation
) -> dict[str, list[str]] | None:
    """Return those that pass everything, or None if that is not asked or cannot be told now."""
    if not controls_of(plan):
        return None
    database, which = context.database, runs.RunFilter(plan.name).measured()
    latest = await context.retrying(
        lambda: database.reading(runs.page, Run, which, RUNS_BETWEEN_CONTROLS - 1)
    )
    if not await context.retrying(lambda: database.reading(_is_due, plan, run, latest)):
        return None
    found = await judges_that_pass_everything(plan, evaluation)
    if found is None:  # one that was lax stays so until it is shown to fail them
        return (latest[0].lax_judges or None) if latest else None
    return {name: sorted(plan.judged_topics(name)) for name in found}


def _is_due(connection: Connection, plan: Plan, run: Run, latest: list[Run]) -> bool:
    tried = next((one for one in latest if one.lax_judges is not None), None)
    if not tried or tried.lax_judges or tried.evalset_pin != plan.evalset.pin:
        return True
    if now() - tried.time >= TIME_BETWEEN_CONTROLS:
        return True
    # A judge that has begun to pass everything shows as a rise to the best grades of late.
    graded = Columns.of(results.without_text(connection, run.id))
    for measure in quality_measures(latest):
        earlier = [value for one in latest if (value := measure.stored(one)) is not None]
        value = round(measure.of(graded) or 0, 6)
        if earlier and value > round(earlier[0], 6) and value >= round(max(earlier), 6):
            return True
    return False
