"""The API for probes, their checks and the changes that they saw."""

from functools import partial

from fastapi import APIRouter

from monitor.domain.probe import Check, EndpointChange, ProbeReply
from monitor.domain.record import Internal
from monitor.history.filters import run_filter
from monitor.history.paging import Page, page_of
from monitor.history.probe_status import ProbeStatus, probe_status, probe_statuses
from monitor.store import probe_history, probes
from monitor.web.api.lists import Cursor, Limit
from monitor.web.site import Reading, TheSite

router = APIRouter()


class ListedCheck(Check):
    """`driftbell probe export` has the replies."""

    replies: Internal[list[ProbeReply]]


@router.get("/probes")
def list_probes(site: TheSite, connection: Reading) -> Page[ProbeStatus]:
    """Every endpoint that has a probe, or once had. Those in trouble come first."""
    return Page(items=probe_statuses(connection, site.context.config))


@router.get("/probes/{endpoint}")
def get_probe(site: TheSite, connection: Reading, endpoint: str) -> ProbeStatus:
    return probe_status(connection, site.context.config, endpoint)


@router.get("/probes/{endpoint}/checks")
def list_checks(
    site: TheSite,
    connection: Reading,
    endpoint: str,
    since: str = "",
    until: str = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Page[ListedCheck]:
    """Newest first."""
    probe_status(connection, site.context.config, endpoint)
    which = run_filter(connection, since=since, until=until)
    read = partial(probe_history.page, connection, endpoint, which.since, which.until)
    page = page_of(read, limit, cursor)
    return Page(items=[ListedCheck(**dict(one)) for one in page.items], next=page.next)


@router.get("/probes/{endpoint}/changes")
def list_changes(
    site: TheSite, connection: Reading, endpoint: str, since: str = "", until: str = ""
) -> Page[EndpointChange]:
    """Newest first."""
    probe_status(connection, site.context.config, endpoint)
    which = run_filter(connection, since=since, until=until)
    return Page(items=probes.changes(connection, endpoint, which.since, which.until)[::-1])
