"""Starting the runs and checks that wait. No monitor's trouble reaches another's."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set

from monitor.asking.context import Context
from monitor.domain.run import Run
from monitor.domain.worker import Share
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import quality
from monitor.running.finish import abandon, finish_without_plan
from monitor.running.sources import carry_out
from monitor.service.fleet import MAX_JOBS, Fleet
from monitor.service.prober import Prober
from monitor.store import leases, queue
from monitor.store.database import DatabaseUnavailableError

log = logging.getLogger(__name__)

MAX_RUNS = 256
MAX_RUNS_PER_ENDPOINT = 8  # they share its concurrency, so more would only wait
HANDOVER_SECONDS = 15  # ample for a dead worker's job to be swept, queued again and fetched


class Dispatcher:
    def __init__(
        self, context: Context, fleet: Fleet | None, on_finish: Callable[[], None]
    ) -> None:
        self._context, self._fleet, self._on_finish = context, fleet, on_finish
        self._groups: Mapping[str, str] = {}  # by monitor: the endpoints whose limits bind it
        self._monitors: Set[str] = set()  # those that this worker runs
        self._prober = Prober(context, on_finish)
        self.running: dict[str, asyncio.Task[None]] = {}
        self._unclaimed_since: dict[str, float] = {}  # by group

    def follow(
        self, endpoints: Iterable[str], endpoints_of: Mapping[str, tuple[str, ...]], share: Share
    ) -> None:
        """`endpoints_of` has, for each monitor, the endpoints that its runs call."""
        groups = endpoint_groups([*((name,) for name in endpoints), *endpoints_of.values()])
        self._groups = {monitor: groups[names[0]] for monitor, names in endpoints_of.items()}
        self._monitors = share.monitors
        self._prober.groups, self._prober.is_on = groups, share.governs

    async def wait_for_work(self) -> None:
        tasks = (*self.running.values(), *self._prober.running.values())
        await asyncio.gather(*tasks, return_exceptions=True)

    def is_stuck(self) -> bool:
        """Whether runs have long been waiting on endpoints that no worker is using."""
        late = time.monotonic() - self._context.lease.total_seconds() - HANDOVER_SECONDS
        return any(since < late for since in self._unclaimed_since.values())

    async def start_waiting_work(self) -> None:
        due, checked = await self._prober.survey()
        heads = await self._context.database.reading(queue.heads)
        waiting = [name for name, held in heads.items() if not held and name not in self.running]
        waiting = [name for name in waiting if name in self._monitors]
        busy = Counter(self._groups.get(name, "") for name in self.running)
        wanted = ours = {self._groups[name] for name in waiting} | due
        if self._fleet:
            alive = checked | {
                self._groups[name] for name, held in heads.items() if held and name in self._groups
            }
            if any(held and name not in self._groups for name, held in heads.items()):
                alive |= wanted  # a monitor of another config may be using any of these endpoints
            here = set(busy) | self._prober.groups_of(self._prober.running.keys())
            ours = await self._fleet.share_out(wanted, here, alive)
            self._note_unclaimed(wanted - ours - alive if len(here) < MAX_JOBS else set())
        self._prober.start_due_checks(ours)
        for name in waiting:
            group = self._groups[name]
            has_room = len(self.running) < MAX_RUNS and busy[group] < MAX_RUNS_PER_ENDPOINT
            if group in ours and has_room and not self._context.leaving.is_set():
                busy[group] += 1
                self.running[name] = asyncio.create_task(self._work(name))

    def _note_unclaimed(self, groups: Set[str]) -> None:
        known, clock = self._unclaimed_since, time.monotonic()
        self._unclaimed_since = {group: known.get(group, clock) for group in groups}

    async def _work(self, name: str) -> None:
        context = self._context
        try:
            run = await context.retrying(
                lambda: context.database.writing(queue.claim, name, context.lease)
            )
            if run:
                async with context.keeping_lease(run):
                    if finished := await self._perform(name, run):
                        _report(finished)
        except leases.LeaseLostError:
            log.warning("%s: another worker has taken over the run", name)
        except DatabaseUnavailableError:
            await asyncio.sleep(1)  # the service reports it, and the run waits in the queue
        finally:
            del self.running[name]
            self._on_finish()

    async def _perform(self, name: str, run: Run) -> Run | None:
        context = self._context
        try:
            try:
                return await carry_out(context, run)
            except (InputError, CannotMeasureError) as error:
                # It counts as unmeasured, so that someone hears of it.
                return await finish_without_plan(context, run, str(error))
        except (leases.LeaseLostError, DatabaseUnavailableError):
            raise
        except Exception as error:
            # Left in the queue it would fail for ever. The overdue alert tells if this goes on.
            log.exception("%s: run %s failed", name, run.id)
            await context.database.writing(
                abandon, run.id, f"internal error: {type(error).__name__}"
            )
            return None


def _report(run: Run) -> None:
    score = f"{quality(run.accuracy, run.scores)} of {run.graded} graded"
    details = {
        "monitor": run.monitor,
        "run": run.id,
        "trigger": run.trigger,
        "verdict": run.verdict,
    }
    log.log(
        logging.INFO if run.verdict in ("learning", "healthy") else logging.WARNING,
        "%s: run %s (%s) %s, %s%s",
        *(run.monitor, run.id, run.trigger, run.verdict, score),
        f"; {run.problem}" if run.problem else "",
        extra={"details": details | {"accuracy": run.accuracy, "scores": run.scores}},
    )


def endpoint_groups(used_together: Iterable[tuple[str, ...]]) -> dict[str, str]:
    """Name each endpoint's group. An endpoint and the judges used with it are one group."""
    together: dict[str, set[str]] = {}
    for names in used_together:
        merged = set(names).union(*(together.get(name, ()) for name in names))
        together |= dict.fromkeys(merged, merged)
    return {name: min(group) for name, group in together.items()}
