"""The fields of work that one worker does at a time. `store.leases` manages them."""

from datetime import datetime

from monitor.domain.record import Internal, Record


class Leased(Record):
    owner: Internal[str | None] = None
    lease_until: Internal[datetime | None] = None
