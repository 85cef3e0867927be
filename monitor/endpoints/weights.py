"""Telling a self-hosted server's weights apart when their name stays the same."""

import asyncio
import json
import re
from typing import Any

from monitor.endpoints.faults import CallError
from monitor.endpoints.reader import WRONG_SHAPE
from monitor.endpoints.stopwatch import Link
from monitor.endpoints.transport import Transport, read_some
from monitor.endpoints.wire import WireFormat

HOSTED = re.compile(
    r"(^|\.)(openai\.com|azure\.com|anthropic\.com|googleapis\.com|moonshot\.(ai|cn)|deepseek\.com"
    r"|openrouter\.ai|groq\.com|mistral\.ai|x\.ai|together\.(ai|xyz)|fireworks\.ai)$"
)
SECONDS = 3
MAX_LIST_BYTES = 2_000_000


async def identify_weights(transport: Transport, wire: WireFormat) -> str | None:
    """llama.cpp's size of the model or Ollama's digest of it, else None."""
    if wire.config.api == "gemini" or HOSTED.search(wire.host):
        return None
    root = re.sub(r"(/v1)?/(chat/completions|responses|messages)$", "", wire.path())
    model = wire.config.model
    try:
        async with asyncio.timeout(SECONDS):
            listed = (await _get(transport, f"{root}/v1/models")).get("data") or []
            # llama.cpp serves its one model whatever name is asked for.
            named = listed if len(listed) == 1 else [one for one in listed if one["id"] == model]
            if named and (size := (named[0].get("meta") or {}).get("size")):
                return f"size:{size}"
            for entry in (await _get(transport, f"{root}/api/tags")).get("models") or []:
                name = entry.get("name") or entry.get("model")
                if name.lower() in (model.lower(), f"{model.lower()}:latest") and entry["digest"]:
                    return f"sha256:{entry['digest'].removeprefix('sha256:')}"
    except (CallError, TimeoutError, *WRONG_SHAPE):
        return None
    return None


async def _get(transport: Transport, path: str) -> Any:
    async with transport.open(path, None, Link(), fresh=True) as response:
        if response.status_code != 200:
            return {}
        return json.loads(await read_some(response, MAX_LIST_BYTES))
