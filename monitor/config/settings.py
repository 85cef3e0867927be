"""The DRIFTBELL_* variables, and where they put the config file and the database."""

import io
import os
import re
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Literal

from dotenv import dotenv_values
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from monitor.config.section import Duration
from monitor.errors import InputError
from monitor.files import read_text

CONFIG_NAME = "driftbell.yaml"
DATABASE_NAME = "driftbell.db"


def _at_least_a_second(every: timedelta) -> timedelta:
    if every < timedelta(seconds=1):
        raise ValueError("should be 1s or longer")
    return every


def _a_header_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name := name.strip(), re.ASCII):
        raise ValueError("should be the name of a header, such as X-Forwarded-Email")
    if name.lower() in ("authorization", "cookie"):
        raise ValueError("should be a header that holds a person's name, since it is shown to all")
    return name


def _networks(given: object) -> object:
    if not isinstance(given, str):
        return given
    try:
        return tuple(ip_network(one, strict=False) for one in given.replace(",", " ").split())
    except ValueError:
        raise ValueError(
            "should list addresses or networks, such as 10.0.0.7,10.8.0.0/16"
        ) from None


Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(_networks)]
Token = Annotated[SecretStr, AfterValidator(lambda one: SecretStr(one.get_secret_value().strip()))]


class Settings(BaseSettings):
    """With no config file, `DRIFTBELL_BASE_URL` and `DRIFTBELL_MODEL` define one monitor, named
    `default`. A changed variable needs a restart of `serve`.
    """

    model_config = SettingsConfigDict(
        env_prefix="DRIFTBELL_", env_ignore_empty=True, extra="ignore"
    )

    config: Path | None = None
    """The config file. Without it, `driftbell.yaml` in the working folder."""

    database_url: SecretStr | None = None
    """`sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST/NAME`, with the password
    percent-encoded. Without it, `driftbell.db` beside the config.
    """

    host: str = "127.0.0.1"
    """The address on which `serve` listens."""

    port: int = Field(8420, ge=0, le=65535)
    """Its port."""

    token: Token | None = None
    """May do everything in the dashboard and the API."""

    push_token: Token | None = None
    """May push results and add notes, and nothing else."""

    read_token: Token | None = None
    """May read, but not act or reveal blind cases."""

    user_header: Annotated[str, AfterValidator(_a_header_name)] | None = None
    """The header in which a sign-in proxy names the person."""

    trusted_proxies: Networks = ()
    """The addresses or networks from which that header is believed."""

    log_format: Literal["text", "json"] = "text"
    """Logs go to stderr, and `json` writes one object a line."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""

    stalled_after: Duration = "30s"  # type: ignore[assignment]
    """How long a worker may be silent before another takes over its runs, and how long work may
    wait for the database before you are told.
    """

    # One monitor with no config file:
    base_url: str | None = None
    """With no config file, the endpoint's `base_url`."""

    model: str | None = None
    """With no config file, its `model`."""

    api: str = "openai"
    """With no config file, its `api`."""

    api_key: SecretStr | None = None
    """With no config file, its `api_key`."""

    evalset: str = "builtin:core"
    """With no config file, the monitor's `evalset`."""

    schedule: str = "every 6h"
    """With no config file, its `schedule`."""

    probe: Annotated[Duration, AfterValidator(_at_least_a_second)] | None = None
    """With no config file, the time between probe checks, such as `10m`."""

    alert_url: SecretStr | None = None
    """With no config file, the `url` of the one channel."""

    public_url: str | None = None
    """The same as the key `public_url`."""

    heartbeat_url: SecretStr | None = None
    """The same as the key `heartbeat_url`."""

    @property
    def config_file(self) -> Path:
        """Where the config is or would be."""
        return (self.config or Path(CONFIG_NAME)).absolute()

    @property
    def env_files(self) -> tuple[Path, Path]:
        return Path(".env").absolute(), self.config_file.parent / ".env"

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.config_file.parent / DATABASE_NAME}"

    def variables(self) -> dict[str, str]:
        """What `${NAME}` can read. The environment wins over `.env`; empty counts as unset."""
        pairs = [pair for path in self.env_files for pair in _read_env_file(path).items()]
        return {name: value for name, value in [*pairs, *os.environ.items()] if value}


def load_settings(config: Path | None = None) -> Settings:
    # The first pass finds the config, beside which there may be another `.env`.
    first = _validated(Settings.model_construct(config=config).variables(), config)
    settings = _validated(first.variables(), first.config)
    if settings.config and not settings.config.is_file():
        raise InputError("there is no such config file", settings.config)
    if settings.user_header and not settings.trusted_proxies:
        cause = "needs DRIFTBELL_TRUSTED_PROXIES, the addresses from which it is believed"
        raise InputError(cause, "DRIFTBELL_USER_HEADER")
    if settings.trusted_proxies and not settings.user_header:
        cause = "needs DRIFTBELL_USER_HEADER, the header in which they name the person"
        raise InputError(cause, "DRIFTBELL_TRUSTED_PROXIES")
    return settings


def _validated(variables: dict[str, str], config: Path | None) -> Settings:
    values: dict[str, object] = {
        name: variables[variable]
        for name in Settings.model_fields
        if (variable := f"DRIFTBELL_{name.upper()}") in variables
    }
    # Kubernetes sets DRIFTBELL_PORT=tcp://... for a service named driftbell.
    if str(values.get("port")).startswith("tcp://"):
        values["port"] = Settings.model_fields["port"].default
    try:
        return Settings(**(values | ({"config": config} if config else {})))  # type: ignore[arg-type]
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        raise InputError(cause, f"DRIFTBELL_{str(error['loc'][0]).upper()}") from None


def _read_env_file(path: Path) -> dict[str, str | None]:
    if not path.is_file():
        return {}
    return dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
