"""The troubles that are open on paging channels."""

from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from monitor.clock import now
from monitor.domain.alert import Trouble, TroubleKind
from monitor.domain.record import Record
from monitor.store.database import put, records
from monitor.store.tables import alerts, troubles


class PagedTrouble(Record):
    channel: str
    kind: TroubleKind
    subject: str
    paged_at: datetime

    @property
    def trouble(self) -> Trouble:
        return Trouble(self.kind, self.subject)


def add(connection: Connection, channel: str, trouble: Trouble) -> None:
    put(connection, troubles, channel=channel, **trouble._asdict(), paged_at=now())


def every(connection: Connection) -> list[PagedTrouble]:
    return records(connection, PagedTrouble, select(troubles))


def end(connection: Connection, paged: PagedTrouble) -> bool:
    """False if another worker has ended it, or it has been paged again."""
    if not connection.execute(delete(troubles).filter_by(**dict(paged))).rowcount:
        return False
    # Should it come back, it is news again.
    told = update(alerts).filter_by(channel=paged.channel, pager_key=paged.trouble.pager_key)
    connection.execute(told.where(alerts.c.once.is_not(None)).values(once=None))
    return True
