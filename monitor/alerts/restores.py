"""Telling the channels that the database is a backup, which knows nothing of what came after it."""

from monitor.alerts.channels import is_paging
from monitor.alerts.next_steps import look
from monitor.clock import now
from monitor.config.load import Config
from monitor.domain.alert import Notice
from monitor.formats import moment
from monitor.store import copy_marks, outbox
from monitor.store.database import Database


def tell_of_restore(database: Database, config: Config) -> None:
    """Once. For a webhook, the event's `open_incidents` put right what it believes."""
    with database.read() as connection:
        if copy_marks.taken_at(connection) is None:
            return
    with database.write() as connection:
        if taken_at := copy_marks.take(connection):
            body = (
                f"What happened between {moment(taken_at)} and {moment(now())} is lost. "
                "An incident that opened in that time will never be resolved, so close its page "
                "by hand. A regression that lasts is found again, under a new id."
            )
            title = "driftbell: the database was restored from a backup"
            steps = [look(config, "incidents", "incidents", "--open")]
            notice = Notice(
                kind="restore", type="warning", title=title, parts=[body], next_steps=steps
            )
            hearing = [name for name, one in config.alerts.items() if not is_paging(one)]
            outbox.add(connection, notice, hearing)
