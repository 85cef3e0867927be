"""Deciding who hears what. Alerts go into the outbox in the transaction that brought the news."""

from collections.abc import Sequence

from monitor.alerts import events, message, next_steps
from monitor.alerts.channels import hears, is_paging, rank_of
from monitor.alerts.message import Update
from monitor.clock import now
from monitor.config.channel import Channel
from monitor.config.load import Config
from monitor.domain.alert import Alert, AlertType, NextStep, Notice, Trouble
from monitor.domain.hashes import digest
from monitor.domain.metrics import METRICS, REGRESSIONS
from monitor.domain.run import Run
from monitor.formats import defuse
from monitor.store import incidents, monitors, outbox, troubles
from monitor.store.database import Connection


def announce(
    connection: Connection,
    config: Config,
    monitor: str,
    updates: Sequence[Update],
    run: Run | None = None,
) -> None:
    """During a silence, only the end of an incident that people know of is sent to them."""
    is_silenced = monitors.get(connection, monitor).is_silenced
    due = []
    for update in updates:
        events.publish(connection, config, update.incident)
        # A spent budget has had its own alert.
        is_explained = update.incident.metric == "availability" and run and run.over_budget
        outbox.withdraw_reminders(connection, update.incident.id)  # they are out of date
        if update.is_ending:
            if update.incident.announced_at:
                due.append(update)
        elif not (is_silenced or is_explained):
            update.incident.announced_at, update.incident.worsened_in_silence = now(), False
            incidents.save(connection, update.incident)
            due.append(update)
        elif is_silenced and update.incident.announced_at:
            update.incident.worsened_in_silence = True
            incidents.save(connection, update.incident)
    routed = config.channels_of(monitor)
    for name, channel in config.alerts.items():
        if channel.webhook is None:
            heard = [
                one
                for one in due
                if (name in routed and hears(channel, one.incident))
                or _ends_a_page(connection, config, name, one)
            ]
            post(connection, config, name, heard, run)


def _ends_a_page(connection: Connection, config: Config, channel: str, update: Update) -> bool:
    """A pager that heard of the opening hears the end, however the routing has changed since."""
    if not update.is_ending or update.incident.metric not in REGRESSIONS:
        return False
    was_told = outbox.has_had(connection, channel, update.incident.id)
    return was_told and is_paging(config.alerts[channel])


def post(
    connection: Connection,
    config: Config,
    channel: str,
    updates: Sequence[Update],
    run: Run | None,
    once: str | None = None,
) -> None:
    """One message per type; on a paging channel, one event per incident."""
    paging = bool(updates) and is_paging(config.alerts[channel])
    groups: dict[tuple[AlertType, str | None], list[Update]] = {}
    for update in sorted(updates, key=lambda update: -rank_of(update.incident.severity)):
        key = _type_of(update, paging), update.incident.id if paging else None
        groups.setdefault(key, []).append(update)
    for (alert_type, _), group in groups.items():
        first, told = group[0], [one.incident for one in group]
        notice = Notice(
            kind="reminder" if first.kind == "reminder" else "news",
            type=alert_type,
            monitor=first.incident.monitor,
            incident_id=first.incident.id,
            other_incidents=[one.id for one in told[1:]] or None,
            title=message.title_of(group),
            parts=message.body_of(connection, group, run, config),
            next_steps=next_steps.for_incidents(connection, config, told),
            once=once,
            pager_key=incidents.pager_key(connection, first.incident.id),
            severity=first.incident.severity,
        )
        outbox.add(connection, notice, [channel])


def tell(
    connection: Connection,
    config: Config,
    monitor: str | None,
    headline: str,
    *lines: str,
    kind: AlertType = "warning",
    once: str | None = None,
    trouble: Trouble | None = None,
    steps: Sequence[NextStep] = (),
) -> None:
    """News that is no incident. A warning means that monitoring is impaired, so all hear it.

    Only a `trouble` pages, since nothing would resolve the page of any other news.
    """
    if monitor and kind == "info" and monitors.get(connection, monitor).is_silenced:
        return
    notice = Notice(
        type=kind,
        monitor=monitor,
        title=f"{monitor or 'driftbell'}: {defuse(headline)}",
        parts=["\n".join(map(defuse, lines))],
        next_steps=list(steps) or next_steps.for_news(config, monitor, trouble),
        once=once,
    )
    channels = config.channels_of(monitor)
    hearing = [name for name, one in channels.items() if kind == "warning" or hears_notices(one)]
    add_news(connection, config, notice, hearing, trouble)


def add_news(
    connection: Connection,
    config: Config,
    notice: Notice,
    channels: Sequence[str],
    trouble: Trouble | None,
) -> None:
    for name in channels:
        if not is_paging(config.alerts[name]):
            outbox.add(connection, notice, [name])
        elif trouble:
            page = notice.model_copy(update={"pager_key": trouble.pager_key})
            if outbox.add(connection, page, [name]):
                troubles.add(connection, name, trouble)


def tell_of_files(
    connection: Connection, config: Config, monitor: str, warnings: Sequence[str]
) -> None:
    """Say once what a monitor's result files hold that is not watched."""
    for warning in warnings:
        once = f"files {monitor} {digest(warning)}"
        tell(connection, config, monitor, "part of its results is not watched", warning, once=once)


def report_failing(connection: Connection, config: Config, alert: Alert) -> None:
    """Tell the other channels, once a day, that this alert's channel fails."""
    fate = "Dropped" if alert.state == "dropped" else "Still trying"
    trouble = Trouble("channel", alert.channel)
    report = Notice(
        type="warning",
        title=f"driftbell: alerts are not reaching {alert.channel}",
        parts=[f"Cause: {alert.error}.\n{fate}: {alert.title}"],
        next_steps=next_steps.for_news(config, None, trouble),
        once=f"failing {alert.channel} {now().date()} {alert.type == 'failure'}",
    )
    others = [name for name in config.alerts if name != alert.channel]
    if alert.type == "info":  # which is no reason to wake anyone
        others = [name for name in others if not _is_urgent(config.alerts[name])]
    add_news(connection, config, report, others, trouble)


def _is_urgent(channel: Channel) -> bool:
    return is_paging(channel) or channel.min_severity == "critical"


def hears_notices(channel: Channel) -> bool:
    return channel.min_severity == "info" and not is_paging(channel)


def _type_of(update: Update, paging: bool) -> AlertType:
    if update.incident.metric not in REGRESSIONS:
        return "info" if update.is_ending or update.incident.severity == "info" else "warning"
    if update.is_ending:
        return "success" if update.kind == "resolved" or paging else "info"
    metric = update.incident.metric
    is_blamed = update.incident.severity == METRICS[metric].severity  # and not our own doing
    is_failure = is_blamed or metric == "availability"
    return "failure" if is_failure and update.kind != "reminder" else "warning"
