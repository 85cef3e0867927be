"""The shape of driftbell.yaml."""

import re
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    SecretStr,
    Tag,
    field_validator,
    model_validator,
)

from monitor.config.channel import Channel
from monitor.config.detect import Rules
from monitor.config.endpoint import Budget, EndpointConfig
from monitor.config.evalset import EvalSetSpec
from monitor.config.harness import Harness
from monitor.config.schedule import ScheduleText, TimeZone
from monitor.config.section import Duration, Section
from monitor.domain.monitor import Source

# The keys that choose each source of results, and those that mean nothing with it.
SOURCE_KEYS = ("endpoint", "endpoints", "harness", "push")
ASKING_KEYS = ("evalset", "pin", "params", "repeats")
FOREIGN_KEYS = {"harness": ASKING_KEYS, "push": (*ASKING_KEYS, "schedule")}


def check_name(name: str) -> str:
    # Names go into links and commands, where these need no quoting.
    if not re.fullmatch(r"\w[\w.@:+-]{0,99}", name):
        raise ValueError("a name is up to 100 letters, digits and . _ - : @ +")
    return name


def check_link(text: str) -> str:
    # It becomes a link on pages and in alerts, where another scheme could run a script.
    if not re.fullmatch(r"https?://[^\s/?#]\S*", text, re.I) or not text.isprintable():
        raise ValueError("should be an address with no spaces, like https://wiki.example.com/llm")
    return text


Name = Annotated[str, AfterValidator(check_name)]
Names = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
EvalSetSource = Annotated[
    Annotated[str, Tag("[path]")] | Annotated[EvalSetSpec, Tag("[inline]")],
    Discriminator(lambda value: "[path]" if isinstance(value, str) else "[inline]"),
]


FormerNames = Annotated[
    Annotated[str, Tag("[name]")] | Annotated[dict[str, str], Tag("[by endpoint]")],
    Discriminator(lambda value: "[by endpoint]" if isinstance(value, dict) else "[name]"),
]


class MonitorSettings(Rules):
    evalset: EvalSetSource = "builtin:core"
    pin: str | None = None
    schedule: ScheduleText | None = None
    timezone: TimeZone = "UTC"
    params: dict[str, Any] = Field(default_factory=dict)
    repeats: int = Field(1, ge=1, le=100)
    alerts: Names | None = None
    runbook: Annotated[str, AfterValidator(check_link)] | None = None
    overdue_after: Duration | None = None
    paused: bool = False
    harness: Harness | None = None
    push: bool = False
    only: Names = Field(default_factory=list)  # the model and prompt to take from result files

    @property
    def rules(self) -> Rules:
        return Rules(detect=self.detect, limits=self.limits)

    @property
    def source(self) -> Source:
        if self.harness:
            return "harness"
        return "push" if self.push else "endpoint"


class Monitor(MonitorSettings):
    endpoint: str | None = None
    renamed_from: str | None = None


class EndpointMonitor(Monitor):
    """One whose cases driftbell asks and grades itself."""

    endpoint: str


class MonitorEntry(MonitorSettings):
    """As it is written: one monitor, or one for each of `endpoints`."""

    endpoint: str | None = None
    endpoints: Names | None = None
    renamed_from: FormerNames | None = None

    @property
    def endpoint_names(self) -> list[str]:
        return self.endpoints or ([] if self.endpoint is None else [self.endpoint])

    def monitors(self, name: str) -> dict[str, Monitor]:
        shared = {key: getattr(self, key) for key in MonitorSettings.model_fields}
        if self.source != "endpoint":
            return {name: Monitor.model_construct(**shared, renamed_from=self._former_name(""))}
        return {
            f"{name}.{endpoint}" if self.endpoints else name: EndpointMonitor.model_construct(
                **shared, endpoint=endpoint, renamed_from=self._former_name(endpoint)
            )
            for endpoint in self.endpoint_names
        }

    def _former_name(self, endpoint: str) -> str | None:
        if isinstance(self.renamed_from, dict):
            return self.renamed_from.get(endpoint)
        if self.renamed_from and self.endpoints:
            return f"{self.renamed_from}.{endpoint}"
        return self.renamed_from

    @field_validator("endpoint", mode="before")
    @classmethod
    def _check_endpoint(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("takes one name; write `endpoints` for a list")
        return value

    @field_validator("endpoints")
    @classmethod
    def _check_endpoints(cls, names: list[str] | None) -> list[str] | None:
        if names == []:
            raise ValueError("the list is empty; name an endpoint, or set `paused: true`")
        for name, times in Counter(names).items():
            if times > 1:
                raise ValueError(f"'{name}' is listed more than once")
        return names

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        chosen = [key for key in SOURCE_KEYS if getattr(self, key) not in (None, False)]
        if not chosen:
            raise ValueError("the key 'endpoint' is missing, or else `harness` or `push: true`")
        if len(chosen) > 1:
            raise ValueError(f"has both `{chosen[0]}` and `{chosen[1]}`; keep one")
        for key in FOREIGN_KEYS.get(self.source, ("only",)):
            if key in self.model_fields_set:
                raise ValueError(f"a monitor with `{chosen[0]}` takes no '{key}'")
        return self


class Retention(Section):
    replies: Duration | None = None


class ConfigFile(Section):
    endpoints: dict[Name, EndpointConfig] = Field(default_factory=dict)
    monitors: dict[Name, MonitorEntry] = Field(default_factory=dict)
    alerts: dict[
        Name,
        Annotated[
            Channel, BeforeValidator(lambda url: {"url": url} if isinstance(url, str) else url)
        ],
    ] = Field(default_factory=dict)
    budget: Budget | None = None  # over all endpoints
    public_url: str | None = None
    heartbeat_url: SecretStr | None = None
    retention: Retention = Retention()
