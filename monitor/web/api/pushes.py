"""The route that takes a pipeline's results."""

import asyncio
from contextlib import nullcontext

from fastapi import APIRouter, HTTPException, Query, Request

from monitor.domain.pushed import Pushed
from monitor.errors import NotFoundError
from monitor.running.pushing import push, push_monitor
from monitor.scratch import scratch
from monitor.store import monitors
from monitor.web.admission import limited_body
from monitor.web.site import TheSite

router = APIRouter()

MAX_UPLOAD_BYTES = 250_000_000
SMALL_UPLOAD_BYTES = 500_000  # larger ones take turns, which bounds the memory that they need
ONE_FILE = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


@router.post("/monitors/{monitor}/results", openapi_extra=ONE_FILE)
async def push_results(
    site: TheSite, request: Request, monitor: str, model_version: str = Query("", max_length=200)
) -> Pushed:
    """The body is one result file, or a zip of several. The same results again are the same run."""
    config = site.context.config
    if monitor not in config.monitors:  # a pipeline is not told of the others, or of the config
        await site.context.database.reading(monitors.refuse_former_name, monitor)
        raise NotFoundError(f"there is no monitor '{monitor}'")
    push_monitor(config, monitor)  # before a large body is read
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, as `curl --data-binary` does")
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    address = config.public_url or str(request.base_url.replace(scheme=scheme)).rstrip("/")
    with scratch() as temporary:
        path = temporary.folder / "upload"
        with path.open("wb") as upload:
            async for chunk in limited_body(request, MAX_UPLOAD_BYTES):
                await asyncio.to_thread(upload.write, chunk)
        is_large = path.stat().st_size > SMALL_UPLOAD_BYTES
        async with site.large_push if is_large else nullcontext():
            files = {path: "the upload"}
            return await push(site.context, monitor, files, model_version or None, address)
