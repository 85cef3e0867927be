"""The JSON API. OpenAPI takes its fields from the return types."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from monitor.web.api import models, monitors, notes, probes, pushes, runs

# The guard checks the token; this only tells OpenAPI of it.
router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])
for part in (runs, models, monitors, pushes, notes, probes):
    router.include_router(part.router)
