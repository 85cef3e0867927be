"""Reaching an application over HTTP. Nothing but its one `url` is ever requested."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar

import httpx

from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.config.templates import PLACEHOLDER
from monitor.domain.request import Request
from monitor.endpoints.application.output import OutputReader
from monitor.endpoints.application.templates import Filled, Templates
from monitor.endpoints.attempt import Attempt, Draft
from monitor.endpoints.credentials import credentials_for
from monitor.endpoints.http import Transport
from monitor.endpoints.http_timing import Link

case_headers: ContextVar[Mapping[str, str]] = ContextVar("case_headers")


class CaseTransport(Transport):
    """Adds the headers that differ from case to case."""

    def _open(  # type: ignore[override]
        self, request: httpx.Request, link: Link, *, fresh: bool
    ) -> AbstractAsyncContextManager[httpx.Response]:
        request.headers.update(case_headers.get())
        return super()._open(request, link, fresh=fresh)


class HttpBackend:
    def __init__(self, name: str, config: EndpointConfig) -> None:
        self._config, self._templates = config, Templates(config)
        fixed = config.model_copy(update={"base_url": PLACEHOLDER.sub("", config.url)})
        credentials = credentials_for(fixed, bearer)
        headers = {"content-type": self._templates.content_type}
        self._transport = CaseTransport(name, fixed, credentials, headers)
        self.redactor = self._transport.redactor
        config.application_setup(secrets := Secrets())
        for secret in secrets.found:
            self.redactor.add(secret)

    def encode(self, request: Request) -> Filled:
        return self._templates.fill(request)

    def preview(self, request: Request) -> httpx.Request:
        filled = self.encode(request)
        sent = self._transport.preview(self._config.method, httpx.URL(filled.url), filled.body)
        sent.headers.update(filled.headers)
        return sent

    async def send(self, payload: Filled) -> Attempt:
        case_headers.set(payload.headers)
        url = httpx.URL(payload.url).copy_with(username=None, password=None)
        attempt = await self._transport.send(self._config.method, url, payload.body, self._reader)
        if failure := attempt.failure:
            failure.advice = _advice(attempt) or failure.advice.replace("base_url", "url")
        return attempt

    def learn(self, failed: Attempt) -> None:
        """There is only one way to ask."""

    async def weights(self) -> None:
        """An application is never asked for its models."""

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _reader(self, draft: Draft, response: httpx.Response) -> OutputReader:
        media_type = response.headers.get("content-type", "").lower()
        return OutputReader(self._config.reply, draft, media_type, response.encoding or "utf-8")


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _advice(attempt: Attempt) -> str | None:
    """In place of advice that speaks of a chat API's settings."""
    failure, status = attempt.failure, attempt.http_status or 0
    if status in (401, 403):
        return "check the endpoint's api_key, auth and headers"
    if failure and failure.fault == "request" and failure.status == "error" and status >= 400:
        return "check the endpoint's url, method and body"
    return None
