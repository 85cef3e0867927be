"""Holding a harness's money before it starts, since it cannot be stopped at a known cost."""

from datetime import timedelta

from monitor.asking.budget import (
    ROUNDING,
    OverBudgetError,
    Room,
    UnknownCostError,
    budget_name,
    limits_on,
    rooms_in,
    usd_a_day,
)
from monitor.clock import now
from monitor.config.harness import account_of
from monitor.config.load import Config
from monitor.domain.run import Run
from monitor.formats import dollars
from monitor.store import leases, runs, spend
from monitor.store.database import Connection

# Of a day's budget: what a run counts as until one has told its cost. By judgement.
UNKNOWN_RUN_SHARE = 0.1
ADD_A_COST = "add `cost_usd` to the harness, with what a run costs, or 0 if it is free"


class TooDearError(OverBudgetError):
    def __init__(self, room: Room, usd: float) -> None:
        limit, left = room.limit, dollars(max(0, room.likely_free))
        super().__init__(limit.account, limit.period, limit.usd, limit.began)
        name = budget_name(limit.account, limit.period, limit.usd)
        self.args = (f"{name} is spent but for {left}, and a run costs {dollars(usd)}",)
        self.key += f" {usd}"  # others may go on, and are yet to hear that it is spent
        self.advice = (
            "The harness starts when the budget has room for a run. "
            "If runs have become cheaper, say so with its `cost_usd`."
        )


class HarnessMoney:
    """Of one start of a harness."""

    def __init__(self, config: Config, monitor: str) -> None:
        harness = config.monitors[monitor].harness
        assert harness
        self._monitor, self._account = monitor, account_of(monitor)
        self._owner, self._stated = leases.new_owner(), harness.cost_usd
        total = None if self._stated == 0 else config.budget
        self._limits = limits_on(self._account, harness.budget, total)
        self._expected = self._stated or 0.0

    def hold(self, connection: Connection, lease: timedelta) -> None:
        """Raises OverBudgetError."""
        if not self._limits:
            return
        spend.lock(connection)
        rooms = rooms_in(connection, self._limits, self._owner)
        usd = spend.dearest(connection, self._account) if self._stated is None else self._stated
        if usd is None:
            if self._reports_no_cost(connection):
                raise UnknownCostError(self._account, ADD_A_COST)
            self._expected = UNKNOWN_RUN_SHARE * usd_a_day(self._limits)
        elif tight := [room for room in rooms if room.likely_free < usd - ROUNDING]:
            raise TooDearError(tight[0], usd)
        else:
            self._expected = usd
        hold = spend.Hold(
            owner=self._owner,
            lease_until=now() + lease,
            account=self._account,
            day=now().date(),
            likely_usd=self._expected,
            most_usd=self._expected,
        )
        spend.save_hold(connection, hold)

    def renew(self, connection: Connection, lease: timedelta) -> None:
        if self._limits:
            spend.renew(connection, self._owner, now() + lease)

    def settle(self, connection: Connection, reported: float | None, *, is_whole: bool) -> None:
        """The files of a run that broke off may tell only a part of its cost."""
        if reported is not None and (is_whole or reported > self._expected):
            spend.add(connection, self._account, {now().date(): reported}, dearest=reported)
        elif self._expected:
            spend.add(connection, self._account, {now().date(): self._expected})
        self.release(connection)

    def release(self, connection: Connection) -> None:
        spend.release(connection, self._owner)

    def _reports_no_cost(self, connection: Connection) -> bool:
        latest = runs.page(connection, Run, runs.RunFilter(self._monitor).measured(), 1)
        return any(
            run.purpose != "import" and run.cost_usd is None and run.judge_cost_usd is None
            for run in latest
        )
