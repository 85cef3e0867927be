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
    """A built-in set, a file or a folder, or else the keys of a set."""

    pin: str | None = None
    """The pin that the eval set must have, as `driftbell evalset show` prints it."""

    schedule: ScheduleText | None = None
    """Cron, `@daily` and the like, or `every 30m`. Without it, runs are on demand."""

    timezone: TimeZone = "UTC"
    """The time zone of a cron schedule."""

    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters to send with each request, written as for OpenAI Chat."""

    repeats: int = Field(1, ge=1, le=100)
    """How many times each case is asked in a run."""

    alerts: Names | None = None
    """The names of the channels that get its alerts. Without it, all of them do."""

    runbook: Annotated[str, AfterValidator(check_link)] | None = None
    """The address of your own instructions for an incident. Its alerts link it."""

    overdue_after: Duration | None = None
    """How long it may go without a measured run. Without it, that is two slots of its schedule and
    a grace period, or `7d` with `push`.
    """

    paused: bool = False
    """Whether it is paused. It then keeps its history, and runs only by name."""

    harness: Harness | None = None
    """Your own eval tool, which driftbell starts in place of asking an endpoint."""

    push: bool = False
    """Whether its results are pushed to it. It then has no `schedule`."""

    only: Names = Field(default_factory=list)
    """The model and the prompt to take from result files that hold several."""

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
    """A monitor needs one of `endpoint`, `endpoints`, `harness` and `push`. With either of the last
    two, it has no `evalset`, `pin`, `params` or `repeats`.
    """

    endpoint: str | None = None
    """The name of the endpoint to call."""

    endpoints: Names | None = None
    """A list that makes one monitor for each endpoint, named `NAME.ENDPOINT`."""

    renamed_from: FormerNames | None = None
    """Its former name. It takes over that monitor's history, baseline and incidents."""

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
    """The age at which the text of replies is deleted. Without it, text is kept."""


class ConfigFile(Section):
    endpoints: dict[Name, EndpointConfig] = Field(default_factory=dict)
    """The models and applications to call, by name."""

    monitors: dict[Name, MonitorEntry] = Field(default_factory=dict)
    """What to measure and when, by name."""

    alerts: dict[
        Name,
        Annotated[
            Channel, BeforeValidator(lambda url: {"url": url} if isinstance(url, str) else url)
        ],
    ] = Field(default_factory=dict)
    """The channels, by name. A plain text stands for a channel's `url`."""

    budget: Budget | None = None
    """Spending limits over all endpoints and harnesses, beside each one's own."""

    public_url: str | None = None
    """The dashboard's address, for links in alerts. Unless it is on loopback, everyone must sign
    in. Its path is the prefix behind a proxy.
    """

    heartbeat_url: SecretStr | None = None
    """Fetched once a minute while the service is healthy."""

    retention: Retention = Retention()
    """What to delete when it is old."""
