"""Reaching a chat API over HTTP, in the wire format that the endpoint's `api` names."""

import asyncio
import json
import re
from typing import Any, NamedTuple

import httpx

from monitor.config.endpoint import Api, EndpointConfig
from monitor.domain.request import Request
from monitor.endpoints import gateways
from monitor.endpoints.attempt import Attempt
from monitor.endpoints.chat.anthropic import Anthropic
from monitor.endpoints.chat.bedrock import Bedrock
from monitor.endpoints.chat.embeddings import Embeddings
from monitor.endpoints.chat.gemini import Gemini
from monitor.endpoints.chat.openai import Chat
from monitor.endpoints.chat.responses import Responses
from monitor.endpoints.chat.stream import ReplyReader
from monitor.endpoints.chat.wire_format import WireFormat
from monitor.endpoints.credentials import Credentials, credentials_for
from monitor.endpoints.errors import WRONG_SHAPE, CallError
from monitor.endpoints.http import Transport

FORMATS: dict[Api, type[WireFormat]] = {
    "openai": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
}
HOSTED = re.compile(
    r"(^|\.)(openai\.com|azure\.com|anthropic\.com|googleapis\.com|moonshot\.(ai|cn)|deepseek\.com"
    r"|openrouter\.ai|groq\.com|mistral\.ai|x\.ai|together\.(ai|xyz)|fireworks\.ai)$"
)
WEIGHTS_SECONDS = 3
MAX_LIST_BYTES = 2_000_000


class ChatPayload(NamedTuple):
    body: bytes
    is_probe: bool
    is_embedding: bool


class ChatBackend:
    def __init__(
        self, name: str, config: EndpointConfig, credentials: Credentials | None = None
    ) -> None:
        self._wire = wire = FORMATS[config.api](config)
        # Probes are rejected on purpose, and what they learn must not change a monitor's requests.
        self._probe_wire = FORMATS[config.api](config)
        self._embeddings = Embeddings(config)
        credentials = credentials or credentials_for(config, wire.key_header)
        self._transport = Transport(name, config, credentials, wire.headers())
        self._url = self._transport.url(wire.path())
        self._embeddings_url = self._transport.url(self._embeddings.path())
        self.redactor = self._transport.redactor
        self._skip_fields: dict[str, Any] = {}  # of the gateways that replies have come through
        self._takes_skip_fields = True

    def encode(self, request: Request) -> ChatPayload:
        is_probe = request.probe_timeout is not None
        wire = self._embeddings if request.is_embedding else self._wire_of(is_probe)
        # Escaping all but ASCII also lets a lone surrogate in a case through.
        body = wire.body(request)
        if self._takes_skip_fields:
            body = self._skip_fields | body
        text = json.dumps(body, separators=(",", ":"), allow_nan=False, default=dict)
        return ChatPayload(text.encode(), is_probe, request.is_embedding)

    def preview(self, request: Request) -> httpx.Request:
        return self._transport.preview("POST", self._url, self.encode(request).body)

    async def send(self, payload: ChatPayload) -> Attempt:
        wire, url = self._wire_of(payload.is_probe), self._url
        if payload.is_embedding:
            wire, url = self._embeddings, self._embeddings_url
        attempt = await self._transport.send(
            "POST", url, payload.body, lambda draft, _: ReplyReader(wire, draft)
        )
        attempt.is_probe = payload.is_probe
        self._skip_fields |= gateways.skip_fields(attempt.headers)
        return attempt

    def learn(self, failed: Attempt) -> None:
        if failed.failure and failed.failure.fault == "replay":
            self._takes_skip_fields = True  # the rejection that named one was about something else
        if failed.failure and failed.http_status in (400, 422):
            self._wire_of(failed.is_probe).learn(failed.failure)
            # A gateway's pass-through route hands its own fields on to the provider.
            named = set(re.findall(r"\w+", failed.failure.message))
            if named & self._skip_fields.keys():
                self._takes_skip_fields = False

    async def weights(self) -> str | None:
        """llama.cpp's size of the model or Ollama's digest of it, which tell builds apart."""
        if not self._wire.lists_models or HOSTED.search(self._wire.host):
            return None
        try:
            async with asyncio.timeout(WEIGHTS_SECONDS):
                return await self._size() or await self._digest()
        except (CallError, TimeoutError, *WRONG_SHAPE):
            return None

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _wire_of(self, is_probe: bool) -> WireFormat:
        return self._probe_wire if is_probe else self._wire

    async def _size(self) -> str | None:
        listed, model = await self._list("/v1/models", "data"), self._wire.config.model
        # llama.cpp serves its one model whatever name is asked for.
        named = listed if len(listed) == 1 else [one for one in listed if one["id"] == model]
        size = named and (named[0].get("meta") or {}).get("size")
        return f"size:{size}" if size else None

    async def _digest(self) -> str | None:
        model = self._wire.config.model.lower()
        for entry in await self._list("/api/tags", "models"):
            name = entry.get("name") or entry.get("model")
            if name.lower() in (model, f"{model}:latest") and entry["digest"]:
                return f"sha256:{entry['digest'].removeprefix('sha256:')}"
        return None

    async def _list(self, path: str, key: str) -> Any:
        root = re.sub(r"(/v1)?/(chat/completions|responses|messages)$", "", self._wire.path())
        page = await self._transport.get(self._transport.url(root + path), MAX_LIST_BYTES)
        return [] if page is None else json.loads(page).get(key) or []
