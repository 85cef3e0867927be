"""The most that checking a monitor's judges can cost. Calls nothing."""

from datetime import timedelta

from monitor.asking.controls import controls_of
from monitor.asking.judge_checks import (
    MOST_CONTROLS,
    RUNS_BETWEEN_CONTROLS,
    TIME_BETWEEN_CONTROLS,
    runs_to_rejudge,
)
from monitor.asking.plan import Plan
from monitor.domain.record import Record
from monitor.endpoints.prices import Billing
from monitor.planning.costs import judge_estimates, judging_paid, like_runs
from monitor.store.database import Connection

MONTH = timedelta(days=30)


class JudgeCheckCosts(Record):
    control_calls: int  # at most, in one round; none for embeddings
    control_round_usd: float | None
    control_rounds_per_month: float = 0
    controls_monthly_usd: float | None = None
    rejudged_runs: int  # each time its grades change
    rejudged_results: int
    rejudging_usd: float | None

    def scheduled(self, runs_per_month: float) -> "JudgeCheckCosts":
        """A run makes at most one round of controls."""
        due = max(runs_per_month / RUNS_BETWEEN_CONTROLS, MONTH / TIME_BETWEEN_CONTROLS)
        rounds = min(runs_per_month, due) if self.control_calls else 0
        monthly = self.control_round_usd and self.control_round_usd * rounds
        changes = {"control_rounds_per_month": rounds, "controls_monthly_usd": monthly}
        return self.model_copy(update=changes)


def judge_check_costs(connection: Connection | None, plan: Plan) -> JudgeCheckCosts | None:
    """Return None for a monitor whose graders call no endpoint."""
    if not plan.judges:
        return None
    estimated = _sum(list(judge_estimates(plan).values()))
    of_a_run = judging_paid(like_runs(connection, plan), plan) or estimated
    calls: list[float | None] = []
    for name, controls in controls_of(plan).items():
        judge, case, reply = max(controls, key=lambda control: control.judge.most_calls)
        usd = Billing(plan.config.endpoints[name]).estimate(judge.question(case, reply))
        calls += [usd] * MOST_CONTROLS * judge.most_calls
    of_a_round = _sum(calls)
    if of_a_round and of_a_run and estimated:
        of_a_round *= of_a_run / estimated  # history tells how far estimates are off
    results = len(plan.evalset.cases) * plan.monitor.repeats
    runs = runs_to_rejudge(results)
    return JudgeCheckCosts(
        control_calls=len(calls),
        control_round_usd=of_a_round,
        rejudged_runs=runs,
        rejudged_results=runs * results,
        rejudging_usd=of_a_run and of_a_run * runs,
    )


def _sum(costs: list[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))
