"""The dashboard's pages."""

from fastapi import APIRouter

from monitor.web.pages import alerts, incidents, monitors, probes, rank, runs, versions

router = APIRouter(include_in_schema=False)
for part in (monitors, incidents, probes, runs, versions, rank, alerts):
    router.include_router(part.router)
