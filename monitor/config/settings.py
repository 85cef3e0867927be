"""The DRIFTBELL_* variables, and where they put the config file and the database."""

import io
import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from dotenv import dotenv_values
from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from monitor.config.section import Duration
from monitor.errors import InputError
from monitor.files import read_text

CONFIG_NAME = "driftbell.yaml"
DATABASE_NAME = "driftbell.db"


def _at_least_a_second(every: timedelta) -> timedelta:
    if every < timedelta(seconds=1):
        raise ValueError("should be 1s or longer")
    return every


Token = Annotated[SecretStr, AfterValidator(lambda one: SecretStr(one.get_secret_value().strip()))]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DRIFTBELL_", env_ignore_empty=True, extra="ignore"
    )

    config: Path | None = None
    database_url: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = Field(8420, ge=0, le=65535)
    token: Token | None = None
    push_token: Token | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    stalled_after: Duration = "30s"  # type: ignore[assignment]

    # One monitor with no config file:
    base_url: str | None = None
    model: str | None = None
    api: str = "openai"
    api_key: SecretStr | None = None
    evalset: str = "builtin:core"
    schedule: str = "every 6h"
    probe: Annotated[Duration, AfterValidator(_at_least_a_second)] | None = None
    alert_url: SecretStr | None = None
    public_url: str | None = None
    heartbeat_url: SecretStr | None = None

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
