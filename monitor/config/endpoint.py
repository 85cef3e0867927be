"""The `endpoints` section."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from monitor.config.application import ReplyPaths, Secrets, read_body
from monitor.config.auth import Auth
from monitor.config.section import Duration, Section
from monitor.config.templates import PLACEHOLDER, paths_in
from monitor.domain.hashes import digest
from monitor.domain.values import texts_in

Api = Literal["openai", "openai-responses", "anthropic", "gemini", "bedrock", "http", "command"]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

CHAT_KEYS = ("base_url", "model")  # both are required
# Of an application. The first is required.
OWN_KEYS = {
    "http": ("url", "method", "body", "reply"),
    "command": ("command", "cwd", "env", "body", "reply"),
}
NETWORK_KEYS = ("api_key", "auth", "headers", "ca_file", "upstream_header")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
FRAMING_HEADERS = ("content-length", "transfer-encoding")


def _as_text(value: object) -> object:
    """YAML reads `123` and `true` as other types, but a header or an argument holds text."""
    return str(value).lower() if isinstance(value, int | float) else value


def _sendable(secret: SecretStr) -> SecretStr:
    # A value read from a file or pasted from a page often ends in a newline.
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("holds a line break or a character outside ASCII; copy it again")
    return SecretStr(value)


def _a_list(command: object) -> object:
    if not isinstance(command, list) or not command:
        raise ValueError("should be a list like [my-agent, --print], since no shell is used")
    if command[0] == "":
        raise ValueError("names no program, since its first word is empty")
    return command


HeaderValue = Annotated[SecretStr, BeforeValidator(_as_text), AfterValidator(_sendable)]
Word = Annotated[str, BeforeValidator(_as_text)]
Command = Annotated[list[Word], BeforeValidator(_a_list)]


class Price(Section):
    """Prices are in USD per million tokens."""

    input: float = Field(ge=0)
    """Of a prompt's tokens."""

    output: float = Field(ge=0)
    """Of a reply's tokens."""

    cached_input: float | None = Field(None, ge=0)
    """Of tokens read from the provider's cache. Without it, they cost `input`."""

    cache_write: float | None = Field(None, ge=0)
    """Of tokens written to that cache. Without it, they cost `input`."""


class Budget(Section):
    """Days and months are counted in UTC. The price of all that a budget covers must be known."""

    daily_usd: float | None = Field(None, ge=0)
    """The most to spend in a day."""

    monthly_usd: float | None = Field(None, ge=0)
    """The most to spend in a month."""


class Probe(Section):
    every: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    """The time from the end of one check to the start of the next, from `1s`."""

    max_runs_per_day: int = Field(6, ge=0)
    """The most runs that the probe may start for each monitor in any 24 hours."""


class EndpointConfig(Section):
    """A model needs `base_url` and `model`. An application needs `api`, and `url` or `command`.

    A program takes no `api_key`, `auth`, `headers`, `ca_file` or `upstream_header`.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    api: Api = "openai"
    """The wire format."""

    base_url: str = Field("", repr=False)  # may hold credentials: show and store `public_url`
    """The address of a model's API."""

    model: str = ""
    """The model to ask for."""

    api_key: HeaderValue | None = None
    """The key. An application gets it as a bearer token."""

    auth: Auth | None = None
    """A way to sign in, in place of `api_key`."""

    headers: dict[str, HeaderValue] = Field(default_factory=dict)
    """Extra headers. Like the key, they are never sent after a redirect. An application's may hold
    placeholders.
    """

    ca_file: str | None = None
    """A private certificate authority, as PEM."""

    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters that runs, probes and judges all send, such as a pinned upstream. A monitor's or a
    judge's own are laid over them, mapping by mapping.
    """

    upstream_header: str | None = None
    """The response header that names the deployment. Well-known gateways need none."""

    stream: bool = True
    """Whether replies are streamed. If they are not, time to first token is unknown."""

    concurrency: int = Field(8, ge=1, le=4096)
    """The most calls at once. All monitors of the endpoint share this limit, on all workers."""

    requests_per_minute: float | None = Field(None, gt=0)
    """A rate limit, shared in the same way. Without it, the limit is learned from 429s."""

    timeout: float = Field(300, gt=0)
    """The seconds allowed for a whole reply. No retry starts once this long has passed since the
    first attempt.
    """

    retries: int = Field(3, ge=0, le=20)
    """How many times a failed call is tried again. The waits have jitter and obey `Retry-After`."""

    budget: Budget | None = None
    """Spending limits for this endpoint."""

    probe: Probe | None = None
    """Cheap checks between runs. `probe: {}` turns them on."""

    price: Price | None = None
    """Its prices. Without it, they are reported by the endpoint or looked up."""

    metadata: dict[str, Any] = Field(default_factory=dict)
    """Facts that you declare about the deployment. Changing them starts a revision."""

    # Of an application:
    url: str = Field("", repr=False)
    """For `api: http`, the only address that is ever requested. Its path and query may hold
    placeholders, and its host may not.
    """

    method: Method = "POST"
    """The HTTP application's method."""

    body: Any = Field(None, repr=False)
    """What an application is sent, with placeholders. A mapping or a list goes as JSON, and a text
    as plain text. With a `Content-Type` header of `application/x-www-form-urlencoded`, a mapping
    goes as a form. A program that has none reads `{{conversation}}`.
    """

    reply: ReplyPaths = ReplyPaths()
    """Where an application's reply has the answer and its figures."""

    command: Command = Field(default_factory=list, repr=False)
    """For `api: command`, the program and its arguments. No shell is used, and the arguments are
    never filled from a case, so a case cannot add an option.
    """

    cwd: Word = "."
    """Where the program runs, from the config's folder."""

    env: dict[str, Word] = Field(default_factory=dict, repr=False)
    """Variables to add. The program inherits all of driftbell's but `DRIFTBELL_*`, and gets those
    of `.env` only through this key.
    """

    _mounted: tuple[str, ...] = PrivateAttr(())  # values from `${file:PATH}`

    def with_mounted(self, values: Iterable[str]) -> Self:
        """They are secrets wherever they stand, and whatever they are called."""
        made = self.model_copy()
        made._mounted = tuple(values)
        return made

    @property
    def mounted(self) -> tuple[str, ...]:
        return self._mounted

    @property
    def is_application(self) -> bool:
        return self.api in OWN_KEYS

    @property
    def content_type(self) -> str:
        """As `headers` give it, or empty."""
        named = (value for name, value in self.headers.items() if name.lower() == "content-type")
        return next((value.get_secret_value().lower() for value in named), "")

    @property
    def placeholders(self) -> list[str]:
        """The names that an application's templates use."""
        headers = [value.get_secret_value() for value in self.headers.values()]
        texts = texts_in([self.url, self.body, headers])
        return list(dict.fromkeys(path for text in texts for path in paths_in(text)))

    def application_setup(self, secrets: Secrets) -> dict[str, Any]:
        """What an application is asked and how it is read. Rotating a secret changes nothing."""
        setup = {
            "url": secrets.from_url(self.url),
            "method": self.method,
            "body": secrets.from_body(read_body(self.body, self.content_type)),
            "reply": self.reply.model_dump(exclude_none=True),
            "command": secrets.from_command(self.command),
        }
        return {name: secrets.known(value, self._mounted) for name, value in setup.items()}

    @property
    def public_url(self) -> str:
        """`base_url` without the parts that can hold credentials."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @property
    def target(self) -> str:
        """A hash of the settings that decide which model answers."""
        parts: list[Any] = [self.api, self.public_url, self.model]
        return digest([*parts, self.params] if self.params else parts)

    @model_validator(mode="after")
    def _fits_its_api(self) -> Self:
        own = OWN_KEYS.get(self.api, CHAT_KEYS)
        foreign = {"base_url", *(key for keys in OWN_KEYS.values() for key in keys)} - set(own)
        if self.api == "command":
            foreign.update(NETWORK_KEYS)
        for key in sorted(foreign & self.model_fields_set):
            apis = [api for api, keys in OWN_KEYS.items() if key in keys]
            hint = f"; '{key}' is for `api: {apis[0]}`" if apis else ""
            raise ValueError(f"`api: {self.api}` takes '{own[0]}' and no '{key}'{hint}")
        for key in own[:1] if self.is_application else own:
            if not getattr(self, key):
                raise ValueError(f"the key '{key}' is missing")
        body = read_body(self.body, self.content_type)
        if "urlencoded" in self.content_type and isinstance(body, list):
            raise ValueError("the body of a form should be a mapping of names to values")
        if (self.api == "http" or body is not None) and not self.placeholders:
            raise ValueError(
                "every case would send the same request; "
                'use a placeholder, as in `body: {question: "{{input}}"}`'
            )
        return self

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, text: str) -> str:
        if re.match(r"\s*\w+://[^/?]*\{\{", text):
            raise ValueError("may hold placeholders only in its path and query, not in its host")
        cls._is_an_address(PLACEHOLDER.sub("x", text))
        return text.strip()

    @field_validator("method", mode="before")
    @classmethod
    def _in_capitals(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, text: str) -> str:
        # No message quotes the address, since it may hold a password.
        text = text.strip()
        if not text.lower().startswith(("http://", "https://")):
            raise ValueError("should start with http:// or https://, like https://host/v1")
        if " " in text or not text.isprintable():
            raise ValueError("should hold no spaces or line breaks")
        try:
            url = urlsplit(text)
            valid = bool((url.hostname or "").encode("idna")) and url.port != 0
        except ValueError:
            valid = False
        if not valid or "#" in text:
            raise ValueError(
                "should be an address like https://host:8000/v1, with a valid host and port; "
                "percent-encode any / ? or # in a password"
            )
        return text

    @field_validator("model")
    @classmethod
    def _is_named(cls, model: str) -> str:
        if not model.strip():
            raise ValueError("should name the model")
        return model.strip()

    @field_validator("api_key")
    @classmethod
    def _is_a_bare_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key and key.get_secret_value().lower().startswith("bearer "):
            raise ValueError("should be the key alone, without 'Bearer'")
        return key or None

    @field_validator("upstream_header")
    @classmethod
    def _is_a_header_name(cls, name: str | None) -> str | None:
        if name is not None and not HEADER_NAME.fullmatch(name):
            raise ValueError("should be the name of a response header, like x-served-by")
        return name

    @field_validator("headers")
    @classmethod
    def _are_header_names(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for position, name in enumerate(headers, 1):
            if not HEADER_NAME.fullmatch(name):
                raise ValueError(f"header {position} has an invalid name; write `Name: value`")
            if name.lower() in FRAMING_HEADERS:
                raise ValueError(f"'{name}' is set for each request and cannot be configured")
        return headers
