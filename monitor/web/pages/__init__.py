"""The dashboard's pages."""

from fastapi import APIRouter, Depends

from monitor.web.former_names import follow_renames
from monitor.web.pages import (
    alerts,
    compare,
    incidents,
    monitors,
    notes,
    probes,
    rank,
    runs,
    versions,
)

router = APIRouter(include_in_schema=False, dependencies=[Depends(follow_renames)])
for part in (monitors, incidents, probes, runs, versions, compare, rank, alerts, notes):
    router.include_router(part.router)
