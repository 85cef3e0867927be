"""A long history of incidents for the monitor `m`."""

from datetime import timedelta

from sqlalchemy import insert

from monitor.clock import now
from monitor.domain.incident import BrokenCase, Evidence
from monitor.store import tables


def add_old_incidents(database, count):
    """One an hour, each over in half an hour."""
    broken = [BrokenCase(key=f"{n:016}", id=f"c{n}", failed=3, out_of=3) for n in range(20)]
    evidence = Evidence(headline="accuracy fell", before=0.9, after=0.8, broken_cases=broken)
    shared = {"monitor": "m", "opened_as": "m", "severity": "critical", "evidence": evidence}
    shared |= {"metric": "accuracy", "topic": "accuracy", "resolution": "recovered"}
    times = [now() - timedelta(hours=count - n) for n in range(count)]
    with database.write() as connection:
        for start in range(0, count, 500):
            rows = [
                shared | {"opened_at": time, "resolved_at": time + timedelta(minutes=30)}
                for time in times[start : start + 500]
            ]
            connection.execute(insert(tables.incidents), rows)
