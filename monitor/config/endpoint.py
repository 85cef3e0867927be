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
    """USD per million tokens. Cache reads and writes cost `input` unless given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class Budget(Section):
    daily_usd: float | None = Field(None, ge=0)
    monthly_usd: float | None = Field(None, ge=0)


class Probe(Section):
    every: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    max_runs_per_day: int = Field(6, ge=0)  # that probes may start, for each monitor


class EndpointConfig(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    api: Api = "openai"
    base_url: str = Field("", repr=False)  # may hold credentials: show and store `public_url`
    model: str = ""
    api_key: HeaderValue | None = None
    auth: Auth | None = None
    headers: dict[str, HeaderValue] = Field(default_factory=dict)
    ca_file: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    upstream_header: str | None = None
    stream: bool = True
    concurrency: int = Field(8, ge=1, le=4096)
    requests_per_minute: float | None = Field(None, gt=0)
    timeout: float = Field(300, gt=0)
    retries: int = Field(3, ge=0, le=20)
    budget: Budget | None = None
    probe: Probe | None = None
    price: Price | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    # Of an application:
    url: str = Field("", repr=False)
    method: Method = "POST"
    body: Any = Field(None, repr=False)
    reply: ReplyPaths = ReplyPaths()
    command: Command = Field(default_factory=list, repr=False)
    cwd: Word = "."
    env: dict[str, Word] = Field(default_factory=dict, repr=False)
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
