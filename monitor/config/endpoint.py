"""The `endpoints` section."""

from typing import Any, Literal

from pydantic import Field, SecretStr

from monitor.config.section import Section


class Price(Section):
    """USD per million tokens. Cache reads and writes cost `input` unless given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class Budget(Section):
    daily_usd: float | None = Field(None, ge=0)
    monthly_usd: float | None = Field(None, ge=0)


class Endpoint(Section):
    api: Literal["openai", "openai-responses", "anthropic", "gemini"] = "openai"
    base_url: str
    model: str
    api_key: SecretStr | None = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    ca_file: str | None = None
    stream: bool = True
    concurrency: int = Field(8, ge=1, le=4096)
    requests_per_minute: float | None = Field(None, gt=0)
    timeout: float = Field(300, gt=0)
    retries: int = Field(3, ge=0, le=20)
    budget: Budget | None = None
    price: Price | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
