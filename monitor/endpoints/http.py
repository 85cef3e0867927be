"""One timed HTTP exchange: credentials, connections, proxies and certificates.

Requests go straight to httpx's aiohttp transport. httpx's own pool adds seconds to measured
latency when it is shared, and its client would log addresses and keep cookies.
"""

import asyncio
import os
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address, ip_network
from typing import Protocol
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import getproxies_environment

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from monitor import __version__
from monitor.config.endpoint import EndpointConfig
from monitor.config.path_secrets import secrets_in_path
from monitor.config.variables import FileSecret
from monitor.endpoints import gateways
from monitor.endpoints.attempt import Attempt, Draft
from monitor.endpoints.authorization import Authorization, Credentials
from monitor.endpoints.errors import CallError, from_response
from monitor.endpoints.http_timing import Link, current_link, timed_session
from monitor.endpoints.redaction import Redactor, is_label
from monitor.errors import InputError

CONNECT_SECONDS = 5.0  # for the name look-up, TCP, a proxy's tunnel and TLS together
LINGER_SECONDS = 0.25  # for a server to end the body after its last event; frees the connection
STALE_SECONDS = 1.0  # a connection that was dead already fails within a round trip
REQUEST_ID_HEADERS = (
    *("x-request-id", "request-id", "apim-request-id", "msh-request-id", "x-generation-id"),
    "x-amzn-requestid",
)
MAX_ERROR_BYTES = 64_000
PUBLIC_NAMES = ("accept", "content-type", "anthropic-version", "api-version")  # hold no secret
SCHEME = re.compile(r"^(bearer|basic|token) +", re.I)
NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
SIGN_IN_ADVICE = "check the endpoint's auth, and that its account may use this model"
BASE_HEADERS = {
    "user-agent": f"driftbell/{__version__}",
    "accept": "*/*",
    "accept-encoding": "identity",  # compression holds tokens back
    "content-type": "application/json",
    **gateways.SKIP_HEADERS,
}


class BodyReader(Protocol):
    """Fills a draft from the body of a successful response. Both methods raise CallError."""

    def feed(self, chunk: bytes, now: float) -> None:
        """Take bytes that arrived `now` seconds after the request was sent."""

    def end(self) -> None: ...


NewReader = Callable[[Draft, httpx.Response], BodyReader]


class Transport:
    """Raises InputError for a `ca_file` or proxy that cannot be used."""

    def __init__(
        self,
        name: str,
        config: EndpointConfig,
        credentials: Credentials,
        headers: Mapping[str, str],
    ) -> None:
        proxy = proxy_for(config.base_url)
        try:
            self._base = httpx.URL(config.base_url).copy_with(username=None, password=None)
            self._proxy = httpx.Proxy(proxy) if proxy else None
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"endpoint '{name}': base_url or its proxy is not valid") from None
        if self._proxy and self._proxy.url.scheme not in ("http", "https"):
            raise InputError(
                f"endpoint '{name}': SOCKS proxies are not supported; "
                "set HTTPS_PROXY to an HTTP proxy, or list the host in NO_PROXY"
            )
        self._tls = tls_context(config.base_url, config.ca_file, f"endpoint '{name}'")
        self._credentials, self._timeout = credentials, config.timeout
        token = _basic_token(config.base_url)
        basic = {"authorization": f"Basic {token}"} if token else {}
        self._default_headers = {**BASE_HEADERS, **basic, **headers}
        self._configured_headers = {
            name.lower(): value.get_secret_value() for name, value in config.headers.items()
        }
        self._header_files = {
            name.lower(): value
            for name, value in config.headers.items()
            if isinstance(value, FileSecret)
        }
        self._signs_in, self._upstream_header = config.auth is not None, config.upstream_header
        self._authorization: Authorization | None = None  # the latest, which is in the headers
        self._headers = httpx.Headers()
        self._pools: dict[bool, AiohttpTransport] = {}
        self.redactor = _redactor(config, proxy)

    def url(self, path: str) -> httpx.URL:
        """On the host of `base_url`, whose query is kept before that of `path`."""
        route, _, query = path.partition("?")
        joined = b"&".join(filter(None, (self._base.query, query.encode())))
        return self._base.copy_with(path=route, query=joined or None)

    async def send(
        self, method: str, url: httpx.URL, body: bytes | None, reader: NewReader
    ) -> Attempt:
        """Redirects are not followed. A failure is returned in the attempt, never raised.

        After a 401 the request is sent once more, if there are new credentials to send.
        """
        fresh = renewed = False
        while True:
            try:
                authorization = await self._authorize(method, url, body)
            except CallError as failure:
                return Attempt(failure=failure.with_traceback(None))
            link, configured = Link(), self._configured_headers
            attempt = await self._exchange(self._request(method, url, body), reader, link, fresh)
            if attempt.failure is None:
                return attempt
            unanswered = attempt.http_status is None and attempt.failure.retry
            if unanswered and not fresh and link.reused and link.seconds < STALE_SECONDS:
                # The server closed the idle connection, as llama.cpp often does: no failure.
                fresh = True
            elif (
                attempt.http_status == 401
                and not renewed
                and self._renew(authorization, configured)
            ):
                renewed = True
            else:
                is_refused = attempt.failure.fault in ("auth", "forbidden")
                if self._signs_in and is_refused and attempt.http_status != 407:
                    attempt.failure.advice = SIGN_IN_ADVICE
                return attempt

    def preview(self, method: str, url: httpx.URL, body: bytes | None) -> httpx.Request:
        """What `send` would send, apart from the headers that its credentials add."""
        headers = self._default_headers | self._configured_headers
        return httpx.Request(method, url, headers=headers, content=body)

    async def get(self, url: httpx.URL, limit: int) -> bytes | None:
        """The start of a page, or None unless its status is 200. Raises CallError."""
        await self._authorize("GET", url, None)
        request = self._request("GET", url, None)
        async with self._open(request, Link(), fresh=True) as response:
            return await _read_some(response, limit) if response.status_code == 200 else None

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def _exchange(
        self, request: httpx.Request, reader: NewReader, link: Link, fresh: bool
    ) -> Attempt:
        attempt = Attempt()
        try:
            # Keep-alive comments defeat a limit on each read, so the limit is on the whole reply.
            async with (
                asyncio.timeout(self._timeout) as deadline,
                self._open(request, link, fresh=fresh) as response,
            ):
                await _receive(response, reader(attempt.draft, response), attempt, link, deadline)
        except CallError as failure:
            attempt.failure = failure.with_traceback(None)
        except TimeoutError as error:
            if link.sent_at is None:
                attempt.failure = self._explain(error, link)
            else:
                message = f"no complete reply within {self._timeout:g} s"
                attempt.failure = CallError("timeout", message, "raise timeout or cap the output")
        attempt.sent = link.sent_at is not None
        if attempt.draft.closed and (attempt.draft.finished or attempt.draft.has_answer):
            attempt.failure = None  # whatever befell the connection after the last event
        gateways.read_route(attempt.headers, self._upstream_header, attempt.draft)
        if not attempt.failure and (replay := gateways.find_replay(attempt.headers, link.seconds)):
            attempt.discard(replay)
        return attempt

    async def _authorize(self, method: str, url: httpx.URL, body: bytes | None) -> Authorization:
        """Sets the headers of the next request, which must be built before any other `await`."""
        authorization = await self._credentials.authorize(method, url, body)
        if self._header_files:
            self._read_header_files()
        if authorization is not self._authorization:  # most serve many requests
            for secret in authorization.secrets:
                self.redactor.add(secret)
            issued = {name.lower(): value for name, value in authorization.headers.items()}
            self._headers = httpx.Headers(self._default_headers | issued | self._configured_headers)
            self._authorization = authorization
        return authorization

    def _read_header_files(self) -> None:
        values = {name: file.get_secret_value() for name, file in self._header_files.items()}
        if not values.items() <= self._configured_headers.items():
            self._configured_headers = self._configured_headers | values
            self._authorization = None
            for value in values.values():
                self.redactor.add(value)
                self.redactor.add(SCHEME.sub("", value))

    def _renew(self, refused: Authorization, configured: Mapping[str, str]) -> bool:
        """Whether a request that got a 401 would now carry other credentials."""
        self._read_header_files()
        return bool(refused.renew and refused.renew()) or configured != self._configured_headers

    def _request(self, method: str, url: httpx.URL, body: bytes | None) -> httpx.Request:
        return httpx.Request(
            method,
            url,
            headers=self._headers,
            content=body,
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )

    @asynccontextmanager
    async def _open(
        self, request: httpx.Request, link: Link, *, fresh: bool
    ) -> AsyncIterator[httpx.Response]:
        current_link.set(link)
        try:
            response = await self._pool(fresh).handle_async_request(request)
            try:
                yield response
            finally:
                await response.aclose()
        except NETWORK_ERRORS as error:
            raise self._explain(error, link) from None

    def _explain(self, error: BaseException, link: Link) -> CallError:
        cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
        if link.sent_at is not None:
            message = f"the connection broke before the reply was complete ({reason(cause)})"
            return CallError("server", message, retry=True, is_broken_off=True)
        message = f"cannot connect to {self._base.netloc.decode()}"
        if self._proxy:
            message += f" through the proxy {self._proxy.url.netloc.decode()}"
        message += f" ({reason(cause)})"
        if isinstance(cause, aiohttp.ClientConnectorCertificateError):
            return CallError("unreachable", message, "for a private CA, set ca_file")
        if isinstance(cause, aiohttp.ClientSSLError):
            return CallError("unreachable", message, "check whether base_url should be http://")
        if isinstance(cause, aiohttp.ClientHttpProxyError) and cause.status < 500:
            return CallError("unreachable", message, "check the proxy variables")
        # A silent host has already been tried several times by TCP.
        retry = not isinstance(cause, TimeoutError)
        return CallError("unreachable", message, "check base_url and that the server is up", retry)

    def _pool(self, fresh: bool) -> AiohttpTransport:
        if fresh not in self._pools:
            session = timed_session(self._tls, keep_alive=not fresh)
            self._pools[fresh] = AiohttpTransport(self._tls, proxy=self._proxy, client=session)
        return self._pools[fresh]


async def _receive(
    response: httpx.Response,
    reader: BodyReader,
    attempt: Attempt,
    link: Link,
    deadline: asyncio.Timeout,
) -> None:
    draft, headers = attempt.draft, dict(response.headers.items())
    attempt.http_status, attempt.headers = response.status_code, headers
    draft.request_id = next(filter(None, map(headers.get, REQUEST_ID_HEADERS)), None)
    if response.status_code >= 300:
        body = await _read_some(response, MAX_ERROR_BYTES)
        raise from_response(response.status_code, headers, body)
    async for chunk in response.aiter_bytes():
        if not draft.closed:
            reader.feed(chunk, link.seconds)
            if draft.closed and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
    reader.end()


async def _read_some(response: httpx.Response, limit: int) -> bytes:
    """The start of a body. One that breaks off gives what came."""
    body = bytearray()
    with suppress(*NETWORK_ERRORS):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) >= limit:
                break
    return bytes(body)


def _basic_token(url: str) -> str | None:
    """The credentials in an address, as HTTP Basic authentication sends them."""
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return None
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return b64encode(pair.encode()).decode()


def _redactor(config: EndpointConfig, proxy: str | None) -> Redactor:
    secrets = [config.api_key.get_secret_value() if config.api_key else None]
    named = [(name, value.get_secret_value()) for name, value in config.headers.items()]
    for header in config.headers.values():
        if isinstance(header, FileSecret):  # whatever its name
            secrets.append(header.get_secret_value())
    for url in filter(None, (config.base_url, proxy)):
        parts = urlsplit(url)
        password = parts.password or parts.username
        secrets += [_basic_token(url), password, unquote(password or "")]
        named += parse_qsl(parts.query)
    labels = [*secrets_in_path(config.base_url), *config.mounted]  # an error may echo the address
    for name, value in named:
        if name.lower() in PUBLIC_NAMES:
            continue
        if is_label(name, value):
            labels.append(value)
        else:
            secrets += [value, SCHEME.sub("", value)]
    return Redactor(secrets, labels)


def proxy_for(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY choose for an address."""
    proxies, parts = getproxies_environment(), urlsplit(url)
    proxy = (proxies.get(parts.scheme) or proxies.get("all") or "").strip()
    host = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, host, port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    try:
        return ip_address(host) in ip_network(name, strict=False)
    except ValueError:
        return entry == "*" or host == name or host.endswith(f".{name}")


def tls_context(url: str, ca_file: str | None, owner: str) -> ssl.SSLContext:
    if url.lower().startswith("https"):
        context = ssl.create_default_context()  # the system's store, or SSL_CERT_FILE
        if not context.get_ca_certs() and "SSL_CERT_DIR" not in os.environ:
            context = httpx.create_ssl_context(trust_env=False)  # a system that has no store
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, so spare loading the store
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            cause = "not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"ca_file of {owner}: {cause}", ca_file) from None
    return context


def reason(error: BaseException) -> str:
    """Never the library's own text for a response, which quotes the address and its query."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        problem = error.certificate_error
        return f"certificate not trusted: {getattr(problem, 'verify_message', problem)}"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS failed: {getattr(error.os_error, 'reason', None)}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, aiohttp.ClientResponseError | httpx.DecodingError):
        return "what came was not valid HTTP"
    return "closed by the server"
