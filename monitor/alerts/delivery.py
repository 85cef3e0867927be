"""Emptying the outbox. Each channel has its own line, so a dead one holds up no other."""

import asyncio
import logging
import re
from collections.abc import Callable
from datetime import timedelta

from monitor.alerts.channels import SEND_SECONDS, Failure, check_channels, is_mail, is_paging, send
from monitor.alerts.next_steps import around_the_facts, for_news
from monitor.alerts.restores import tell_of_restore
from monitor.alerts.routing import add_news, report_failing
from monitor.alerts.troubles import end_troubles
from monitor.clock import now
from monitor.config.load import Config
from monitor.domain.alert import Alert, AlertType, Notice, Trouble
from monitor.domain.record import Record
from monitor.errors import suggest
from monitor.formats import count
from monitor.store import outbox
from monitor.store.database import Connection, Database, DatabaseUnavailableError
from monitor.waiting import in_own_thread

log = logging.getLogger(__name__)

LEASE = timedelta(seconds=4 * SEND_SECONDS)  # for the alert, and then its short forms
MAX_BACKOFF_SECONDS = 300
REJECTED_BACKOFF_SECONDS = 30  # the longest that a rejected alert holds up the next
GIVE_UP_AFTER = timedelta(days=3)
MIN_ATTEMPTS = 3  # before an alert's age counts, which downtime or the clock may have added to
SHORT_TITLE = 100


class Courier:
    def __init__(self, database: Database, config: Callable[[], Config]) -> None:
        self._database, self._config = database, config
        self._busy: dict[str, asyncio.Task[None]] = {}
        # An alert that was sent while the database was away must not be sent again.
        self._unrecorded: set[str] = set()
        self.outages: dict[str, DatabaseUnavailableError] = {}  # by the alert that is held up
        self.is_cut_off = False  # alerts wait, and every channel fails

    async def dispatch(
        self, *, early: bool = False, is_ours: Callable[[str], bool] = lambda channel: True
    ) -> None:
        """Start on every channel that has something due. `early` ignores the back-off."""
        self._busy = {name: task for name, task in self._busy.items() if not task.done()}
        firsts = [one.first for one in await self._database.reading(outbox.backlog)]
        self.outages = {one.id: self.outages[one.id] for one in firsts if one.id in self.outages}
        config = self._config()
        late = {alert.channel for alert in firsts if _is_late(alert, config.settings.stalled_after)}
        self.is_cut_off = bool(config.alerts) and late >= config.alerts.keys()
        for alert in firsts:
            is_due = early or alert.next_attempt_at <= now()
            if is_due and is_ours(alert.channel) and alert.channel not in self._busy:
                self._busy[alert.channel] = asyncio.create_task(self._empty(alert, early))

    async def settle(self) -> None:
        await asyncio.gather(*self._busy.values())

    async def _empty(self, first: Alert, early: bool) -> None:
        channel = first.channel
        try:
            while alert := await self._database.writing(_claim, self._config(), channel, early):
                failure = None if alert.id in self._unrecorded else await self._deliver(alert)
                if failure is None:
                    self._unrecorded.add(alert.id)
                await self._database.writing(_record, self._config(), alert, failure)
                self._unrecorded.discard(alert.id)
                self.outages.pop(alert.id, None)
                if failure:
                    log.warning("alert %s to %s failed: %s", alert.id, channel, failure.reason)
                else:
                    log.info("alert sent to %s: %s", channel, alert.title)
                if alert.state == "pending":
                    return
        except DatabaseUnavailableError as error:
            self.outages[first.id] = error

    async def _deliver(self, alert: Alert) -> Failure | None:
        failure = await self._send(alert)
        for short in _short_forms(alert):
            if not (failure and _may_pass_shortened(self._config(), alert, failure)):
                break
            log.warning("alert %s was rejected (%s); trying a short form", alert.id, failure.reason)
            failure = await self._send(short)
        return failure

    async def _send(self, alert: Alert) -> Failure | None:
        config = self._config()
        if alert.channel not in config.alerts:
            return Failure("the config has no such channel")
        if unset := config.unset_under("alerts", alert.channel):
            return Failure(f"${{{unset}}} is not set")
        try:
            async with asyncio.timeout(SEND_SECONDS + 5):
                return await in_own_thread(
                    send, config.alerts[alert.channel], alert, alert.pager_key
                )
        except Exception as error:  # a plugin's own text may quote the URL
            return Failure(f"sending raised {type(error).__name__}")


def _claim(connection: Connection, config: Config, channel: str, early: bool) -> Alert | None:
    alert = outbox.claim(connection, channel, LEASE, early=early)
    # Not when it is queued: two monitors' transactions would each miss the other's incident.
    if alert and alert.open_incidents is None and _is_webhook(config, channel):
        outbox.add_open_incidents(connection, alert)
    return alert


def _may_pass_shortened(config: Config, alert: Alert, failure: Failure) -> bool:
    channel = config.alerts.get(alert.channel)
    if channel is None or channel.webhook is not None:
        return False
    # Apprise reports a filter's refusal of a mail as an outage, and all later mail would wait.
    if is_mail(channel):
        return alert.attempts >= MIN_ATTEMPTS
    return failure.is_rejection and alert.type != "info"


def _short_forms(alert: Alert) -> list[Alert]:
    """With no model's text and no unusual character, either of which may be what was refused.

    So may a link or the length, and the last form has only one command.
    """
    title = re.sub(r"[^\w .,:%+-]", "", alert.title.partition(" (")[0])[:SHORT_TITLE]
    lead = around_the_facts(alert.next_steps)[0]
    command = (lead and lead[0].command) or "driftbell alerts list"
    body = f"The full alert was refused. See: {command}"
    bare = alert.model_copy(
        update={"title": title, "parts": [body], "next_steps": [], "footer": ""}
    )
    if not lead:
        return [bare]
    with_steps = {"parts": ["The full alert was refused."], "next_steps": lead}
    return [bare.model_copy(update=with_steps), bare]


def _is_late(alert: Alert, patience: timedelta) -> bool:
    return alert.attempts >= MIN_ATTEMPTS and now() - alert.created_at > patience


def _record(connection: Connection, config: Config, alert: Alert, failure: Failure | None) -> None:
    wait = min(2 ** min(alert.attempts, 20), MAX_BACKOFF_SECONDS)
    alert.attempts += 1
    if failure is None:
        alert.state, alert.delivered_at, alert.error = "delivered", now(), None
        _own_up_to_missed(connection, config, alert.channel)
    else:
        alert.error = failure.reason
        wait = min(wait, REJECTED_BACKOFF_SECONDS) if failure.is_rejection else wait
        alert.next_attempt_at = now() + timedelta(seconds=wait)
        is_configured = alert.channel in config.alerts
        if not _must_arrive(config, alert) and _is_hopeless(connection, config, alert, failure):
            alert.state, alert.missed = "dropped", is_configured
        if is_configured and (alert.missed or _is_late(alert, config.settings.stalled_after)):
            report_failing(connection, config, alert)
    outbox.save_attempt(connection, alert)


def _is_webhook(config: Config, channel: str) -> bool:
    return channel in config.alerts and config.alerts[channel].webhook is not None


def _must_arrive(config: Config, alert: Alert) -> bool:
    """Without it, a gateway would be wrong about whether an incident is open."""
    is_edge = alert.event in ("incident.opened", "incident.resolved")
    return is_edge and _is_webhook(config, alert.channel)


def _outlasts_outages(config: Config, alert: Alert) -> bool:
    """Without it, the receiver would keep something open for ever."""
    if not (channel := config.alerts.get(alert.channel)):
        return False
    return alert.kind == "restore" or (alert.type == "success" and is_paging(channel))


def _is_hopeless(connection: Connection, config: Config, alert: Alert, failure: Failure) -> bool:
    if _is_late(alert, GIVE_UP_AFTER) and not _outlasts_outages(config, alert):
        return True
    if not failure.is_rejection:
        return False
    # Someone may mend the channel, so a regression's alert stays while it is in no other's way.
    lines = outbox.backlog(connection)
    return alert.type != "failure" or any(
        one.first.id == alert.id and one.waiting > 1 for one in lines
    )


def _own_up_to_missed(connection: Connection, config: Config, channel: str) -> None:
    """A channel that works again hears that it missed a regression, as it may be the only one."""
    if missed := outbox.clear_missed(connection, channel).count("failure"):
        title = f"driftbell: this channel missed {count(missed, 'alert')} of a regression"
        trouble = Trouble("missed")
        steps = for_news(config, None, trouble)
        notice = Notice(type="warning", title=title, parts=[], next_steps=steps)
        if channel in config.alerts:
            add_news(connection, config, notice, [channel], trouble)


class ChannelTest(Record):
    channel: str
    delivered: bool
    error: str | None


def send_tests(config: Config, only: str | None) -> list[ChannelTest]:
    """Past the outbox. A paging channel gets an event and then its resolution."""
    if not config.alerts or only not in (None, *config.alerts):
        hint = suggest(only or "", config.alerts) or "; add one under `alerts`"
        raise config.source.error(["alerts"], f"there is no such channel{hint}")
    check_channels(config)
    outcomes = []
    for name in [only] if only else config.alerts:
        channel, body = config.alerts[name], f"The channel {name} works."
        kinds: list[AlertType] = ["failure", "success"] if is_paging(channel) else ["info"]
        for kind in kinds:
            notice = Notice(type=kind, title="driftbell: test alert", parts=[body])
            if failure := send(channel, notice, "driftbell-test"):
                break
        error = failure.reason if failure else None
        outcomes.append(ChannelTest(channel=name, delivered=not error, error=error))
    return outcomes


async def deliver_now(database: Database, config: Config) -> None:
    """Try each waiting alert once, for a command that is about to exit."""
    await asyncio.to_thread(tell_of_restore, database, config)
    await asyncio.to_thread(end_troubles, database, config)
    courier = Courier(database, lambda: config)
    await courier.dispatch(early=True)
    await courier.settle()
