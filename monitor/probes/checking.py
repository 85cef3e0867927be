"""One check from start to end. Its reading, the runs it starts and its notice commit together."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta

from monitor.alerts.changes import settle_changes
from monitor.alerts.delivery import deliver_now
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import Config
from monitor.detection.probe.detector import ProbeDetector
from monitor.domain.hashes import digest
from monitor.domain.probe import Check, EndpointChange, ProbeMemory, ProbeState
from monitor.domain.reply_ids import ReplyIds
from monitor.errors import CannotMeasureError, InputError
from monitor.probes import pace
from monitor.probes.asking import Offer, make_check
from monitor.probes.follow_up import (
    follow_change,
    follow_new_dialect,
    follow_outage,
    obstacle_to_runs,
    start_owed_runs,
)
from monitor.store import leases, probes
from monitor.store.database import Connection, DatabaseUnavailableError

log = logging.getLogger(__name__)


async def check_now(context: Context, endpoint: str) -> Check:
    """For a command. It waits for a check that another process is making."""
    await context.mend_future_times()
    while not context.leaving.is_set():
        if check := await check_if_free(context, endpoint):
            await asyncio.to_thread(settle_changes, context.database, context.config)
            await deliver_now(context.database, context.config)
            return check
        await asyncio.sleep(0.2)
    raise CannotMeasureError("interrupted; the check was not stored")


async def check_if_free(
    context: Context, endpoint: str, every: timedelta | None = None
) -> Check | None:
    """None if another process is at it, or this one is leaving.

    The service gives `every`, and then gets no check unless one is due.
    """
    database = context.database
    if not (claimed := await database.writing(_claim, context, endpoint, every)):
        return None
    state, memory = claimed
    asking = asyncio.create_task(_ask(context, state, memory))
    leaving = asyncio.create_task(context.leaving.wait())
    try:
        async with context.keeping_lease(state):
            await asyncio.wait((asking, leaving), return_when=asyncio.FIRST_COMPLETED)
            if context.leaving.is_set():  # half a check would look like an outage
                return None
            check, memory = asking.result()
            return await context.retrying(
                lambda: database.writing(_record, context, state, check, memory, bool(every))
            )
    except leases.LeaseLostError:
        log.warning("%s: another worker has taken over the check", endpoint)
        return None
    finally:
        asking.cancel()
        leaving.cancel()
        await asyncio.wait([asking])
        with suppress(DatabaseUnavailableError):  # the lease then lapses
            await database.writing(leases.release, state)


def _claim(
    connection: Connection, context: Context, endpoint: str, every: timedelta | None
) -> tuple[ProbeState, ProbeMemory] | None:
    if endpoint not in context.config.endpoints:  # a reload has just removed it
        return None
    if former := _former_name(connection, context.config, endpoint):
        locked = {name: probes.lock(connection, name) for name in sorted((former, endpoint))}
        if any(map(leases.is_held, locked.values())):
            return None
        if not locked[endpoint].rounds:  # or another worker has just done this
            probes.rename(connection, former, endpoint)
            log.info("%s has taken over the probe of %s", endpoint, former)
    state = probes.lock(connection, endpoint)
    if leases.is_held(state) or (every and not pace.is_due(state, every)):
        return None
    leases.take(connection, state, context.lease)
    state.target = _target(context.config.endpoints[endpoint])
    # Already now, so that a check which crashes its worker is not made again at once.
    state.checked_at, state.is_eager = now(), False
    probes.save(connection, state)
    return state, probes.memory(connection, endpoint)


def _former_name(connection: Connection, config: Config, endpoint: str) -> str | None:
    """For an endpoint with no checks yet, the last probe of its target to have left the config."""
    states, target = probes.states(connection), _target(config.endpoints[endpoint])
    if any(one.endpoint == endpoint and one.rounds for one in states):
        return None
    gone = [one for one in states if one.endpoint not in config.endpoints and one.target == target]
    return max(gone, key=lambda one: one.checked_at or now()).endpoint if gone else None


def _target(endpoint: EndpointConfig) -> str:
    if endpoint.is_application:
        return digest([endpoint.target, endpoint.application_setup(Secrets())])
    return endpoint.target


async def _ask(
    context: Context, state: ProbeState, memory: ProbeMemory
) -> tuple[Check, ProbeMemory]:
    known = Offer.model_validate(memory.offer) if memory.offer else None
    ids = ReplyIds(memory.reply_ids)
    try:
        check, offer = await make_check(context, state.endpoint, known, state.rounds, ids)
    except InputError as error:
        return Check(endpoint=state.endpoint, time=now(), problem=str(error)), memory
    learnt = {"offer": offer.model_dump(mode="json"), "reply_ids": ids.known}
    return check, memory.model_copy(update=learnt)


def _record(
    connection: Connection,
    context: Context,
    claimed: ProbeState,
    check: Check,
    memory: ProbeMemory,
    in_service: bool,
) -> Check:
    """It changes no argument, since a transaction that fails is tried again."""
    leases.renew(connection, claimed, context.lease)
    state = probes.lock(connection, check.endpoint)
    check, memory = check.model_copy(), memory.model_copy()
    earlier = probes.checks(connection, check.endpoint, limit=pace.DOUBTS_IN_A_ROW)
    probes.add_check(connection, check)
    obstacle = obstacle_to_runs(connection, context.config, check.endpoint, in_service)
    if check.replies and not check.has_failed:
        if (
            check.setup != state.setup
            and not obstacle
            and _is_same_target(connection, check, memory)
        ):
            follow_new_dialect(connection, context.config, check.endpoint)
        detector = ProbeDetector(memory.detector if check.setup == state.setup else None)
        check.reading = detector.observe(check)
        state.setup, memory.detector = check.setup, detector.state()
        probes.save_reading(connection, check)
    pace.advance(state, check, earlier)
    if check.reading and (seen := check.reading.change):
        since = probes.time_of(connection, seen.since_check) or check.time
        change = EndpointChange(
            **dict(seen), endpoint=check.endpoint, since=since, opened_at=check.time
        )
        follow_change(connection, context.config, change, obstacle)
    if not obstacle:
        start_owed_runs(connection, context.config, check.endpoint)
        follow_outage(connection, context.config, state, check)
    probes.save(connection, state, memory)
    return check


def _is_same_target(connection: Connection, check: Check, memory: ProbeMemory) -> bool:
    """Whether the config still names the address, model and params that the last check asked."""
    before = probes.memory(connection, check.endpoint)
    old, new = (Offer.model_validate(one.offer or {}).target for one in (before, memory))
    return bool(before.detector and old) and old == new
