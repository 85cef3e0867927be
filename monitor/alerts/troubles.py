"""Resolving the page of a trouble in driftbell itself, once that trouble is over."""

from typing import assert_never

from monitor.config.load import Config
from monitor.domain.alert import Notice
from monitor.domain.metrics import REGRESSIONS
from monitor.files import file_stamps
from monitor.store import incidents, monitors, outbox, probes, troubles
from monitor.store.database import Connection, Database
from monitor.store.troubles import PagedTrouble


def end_troubles(database: Database, config: Config) -> None:
    with database.read() as connection:
        ours = [one for one in troubles.every(connection) if one.channel in config.alerts]
        over = [(one, news) for one in ours if (news := _how_it_ended(connection, config, one))]
    for paged, news in over:
        notice = Notice(
            type="success",
            title=f"driftbell: {news}",
            parts=["The trouble is over."],
            pager_key=paged.trouble.pager_key,
        )
        with database.write() as connection:
            if troubles.end(connection, paged):
                outbox.add(connection, notice, [paged.channel])


def _how_it_ended(connection: Connection, config: Config, paged: PagedTrouble) -> str | None:
    """None while it lasts."""
    name = paged.subject
    match paged.kind:
        case "budget" | "setup":
            monitor = monitors.find(connection, name)
            if not monitor or monitor.is_retired or monitor.paused:
                return f"{name} is no longer watched"
            if monitor.last_measured_at and monitor.last_measured_at > paged.paged_at:
                return f"{name} is measured again"
        case "probe":
            if name not in config.endpoints or not config.endpoints[name].probe:
                return f"{name} is no longer probed"
            latest = probes.checks(connection, name, since=paged.paged_at, limit=1)
            if latest and not latest[0].problem:
                return f"{name} is probed again"
        case "config":
            if file_stamps(config.files) == list(config.stamps):
                return "the config on disk is in use"
        case "channel":
            failing = {one.channel for one in outbox.failing_channels(connection)}
            if name not in failing or name not in config.alerts:
                return f"alerts to {name} no longer fail"
        case "missed":
            unresolved = incidents.page(connection, state="open")
            if not any(one.metric in REGRESSIONS for one in unresolved):
                return "no regression is open"
        case _:
            assert_never(paged.kind)
    return None
