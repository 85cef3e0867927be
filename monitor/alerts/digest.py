"""Sending digests: on each channel's schedule, once in a fleet, or when a person asks."""

from datetime import datetime, timedelta

from monitor.alerts.channels import check_channels, is_paging, send
from monitor.alerts.digest_message import notice_of
from monitor.clock import now
from monitor.config.load import Config
from monitor.config.schedule import parse_schedule
from monitor.domain.alert import Notice
from monitor.errors import suggest
from monitor.history.digest import Digest, digest_of
from monitor.store import digests, outbox
from monitor.store.database import Connection, Database
from monitor.store.digests import DigestState

FIRST_PERIOD = timedelta(days=7)
CLOCK_SLACK = timedelta(minutes=5)  # hosts' clocks may differ by this much, which is no jump


def queue_digests(database: Database, config: Config) -> None:
    with database.read() as connection:
        states = digests.states(connection)
    wanted = {name: one.digest for name, one in config.alerts.items() if one.digest}
    for name in states.keys() - wanted.keys():
        with database.write() as connection:
            digests.forget(connection, name)
    for name, line in wanted.items():
        time, state = now(), states.get(name)
        fresh = DigestState(
            channel=name, schedule=line, timezone=config.alerts[name].timezone, slot=time
        )
        if state and state.slot <= time + CLOCK_SLACK:  # or the clock was ahead
            if (state.schedule, state.timezone) == (fresh.schedule, fresh.timezone):
                _queue_if_due(database, config, name, state)
                continue
            fresh.covered_until = state.covered_until
        # Slots from before the channel had this schedule are not owed.
        with database.write() as connection:
            digests.advance(connection, state, fresh)


def _queue_if_due(database: Database, config: Config, channel: str, state: DigestState) -> None:
    time, schedule = now(), parse_schedule(state.schedule, state.timezone, state.slot)
    if schedule.next_slot(state.slot) > time:
        return
    with database.read() as connection:
        # Digests do not pile up for a channel that is down. The next one covers the gap.
        if outbox.is_waiting(connection, channel, kind="digest"):
            return
        digest = digest_of(connection, config, channel, _start(state, time), time)
    digest.is_served = True  # whether or not this service has said so yet
    notice = notice_of(digest, config.public_url)
    done = state.model_copy(update={"slot": schedule.last_slot(time), "covered_until": time})
    with database.write() as connection:
        if digests.advance(connection, state, done):
            outbox.add(connection, notice, [channel])


def _start(state: DigestState | None, time: datetime) -> datetime:
    if state is None:
        return time - FIRST_PERIOD
    return state.covered_until or min(state.slot, time - FIRST_PERIOD)


class DigestPreview(Digest):
    title: str
    text: str
    sent: bool = False
    error: str | None = None  # why it could not be sent


def preview(connection: Connection, config: Config, channel: str) -> tuple[DigestPreview, Notice]:
    """The digest that the channel would get now. The scheduled one still covers the same time."""
    if channel not in config.alerts:
        hint = suggest(channel, config.alerts) or "; add one under `alerts`"
        raise config.source.error(["alerts"], f"there is no channel '{channel}'{hint}")
    time = now()
    since = _start(digests.states(connection).get(channel), time)
    digest = digest_of(connection, config, channel, since, time)
    notice = notice_of(digest, config.public_url)
    text = f"{notice.body}\n{notice.footer}"
    return DigestPreview(**dict(digest), title=notice.title, text=text), notice


def send_now(config: Config, name: str, notice: Notice) -> str | None:
    """Past the outbox. None, or why it failed."""
    channel = config.alerts[name]
    check_channels(config)
    if is_paging(channel):
        cause = "a digest would page someone on this channel; send it to chat or mail"
        raise config.source.error(["alerts", name], cause)
    failure = send(channel, notice)
    return failure.reason if failure else None
