"""Turning the config file, or the environment alone, into a checked Config."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitor.config.channel import Channel
from monitor.config.endpoint import Budget, EndpointConfig
from monitor.config.harness import account_of
from monitor.config.model import (
    ConfigFile,
    EndpointMonitor,
    Monitor,
    MonitorEntry,
    Retention,
    check_name,
)
from monitor.config.quoting import HIDDEN, SECRET_SHAPE
from monitor.config.settings import Settings, load_settings
from monitor.config.variables import Expander, Filling, Unset
from monitor.config.yaml_file import NO_SPACE, KeyPath, YamlFile, read_yaml
from monitor.domain.values import texts_in
from monitor.errors import ConflictError, InputError, NotFoundError, suggest, was_renamed
from monitor.files import file_stamps

SECRET_KEYS = ("api_key", "client_secret", "secret_access_key", "session_token", "secret")
SWALLOWED_KEY = re.compile(r"\s(api_key|base_url|headers):")
ENVIRONMENT = "the DRIFTBELL_* variables"


@dataclass(frozen=True)
class Config:
    endpoints: Mapping[str, EndpointConfig]
    monitors: Mapping[str, Monitor]
    alerts: Mapping[str, Channel]
    budget: Budget | None  # over all endpoints and harnesses
    public_url: str | None
    heartbeat_url: str | None
    retention: Retention
    settings: Settings
    source: YamlFile
    unset: Mapping[KeyPath, Unset]  # where a `${NAME}` or `${file:PATH}` has no value
    files: tuple[Path, ...] = ()  # all that it was read from
    stamps: tuple[object, ...] = ()  # of those files as they were read
    fillings: Mapping[str, list[Filling]] = field(default_factory=dict, repr=False)  # by text

    @property
    def folder(self) -> Path:
        return self.settings.config_file.parent

    def monitor(self, name: str) -> Monitor:
        if name not in self.monitors:
            for heir, monitor in self.monitors.items():
                if monitor.renamed_from == name:
                    raise NotFoundError(was_renamed(name, heir), self.source.path)
            cause = f"there is no monitor '{name}'{suggest(name, self.monitors)}"
            raise NotFoundError(cause, self.source.path)
        return self.monitors[name]

    def runnable_monitor(self, name: str) -> Monitor:
        if (monitor := self.monitor(name)).push:
            raise ConflictError(
                f"{name} takes pushed results, so only `driftbell push` makes a run"
            )
        return monitor

    def endpoint_monitor(self, name: str) -> EndpointMonitor:
        """For all that needs a monitor's cases, graders or endpoint."""
        if isinstance(monitor := self.monitor(name), EndpointMonitor):
            return monitor
        origin = "from its harness" if monitor.harness else "by push"
        raise ConflictError(
            f"{name} gets its results {origin}, so driftbell has no endpoint, eval set or "
            "grader to do this with; use the tool that made them"
        )

    @property
    def endpoint_monitors(self) -> dict[str, EndpointMonitor]:
        every = self.monitors.items()
        return {name: one for name, one in every if isinstance(one, EndpointMonitor)}

    @property
    def budgets(self) -> dict[str, Budget | None]:
        """Of all that spends money: each endpoint, and each harness."""
        found = {name: endpoint.budget for name, endpoint in self.endpoints.items()}
        for name, monitor in self.monitors.items():
            if monitor.harness:
                found[account_of(name)] = monitor.harness.budget
        return found

    def entry_of(self, monitor: str) -> str:
        """Its key in the file, which the monitors of one `endpoints` list share."""
        return str(self.source.as_written(("monitors", monitor))[1])

    def channels_of(self, monitor: str | None) -> dict[str, Channel]:
        """The channels that hear of a monitor. All hear of the service and of removed monitors."""
        names = self.monitors[monitor].alerts if monitor and monitor in self.monitors else None
        return {name: self.alerts[name] for name in (self.alerts if names is None else names)}

    def unset_under(self, *section: str) -> str | None:
        names = (one.name for keys, one in self.unset.items() if keys[: len(section)] == section)
        return next(names, None)

    def require(self, *section: str) -> None:
        """Refuse unset variables under `section`. A command needs only the keys that it uses."""
        written = self.source.as_written(section)
        for keys, unset in self.unset.items():
            if keys[: len(written)] == written:
                raise self.source.error(keys, unset.cause)


def has_config(settings: Settings) -> bool:
    return settings.config_file.is_file() or bool(settings.base_url or settings.model)


def load_config(path: Path | None = None) -> Config:
    settings = load_settings(path)
    folder, variables = settings.config_file.parent, settings.variables()
    stamps = file_stamps((settings.config_file, *settings.env_files))
    if settings.config_file.is_file():
        expander = Expander(variables, folder)
        source = read_yaml(settings.config_file)
        _check_colons(source, source.data, ())
    else:
        expander = Expander(None, folder)
        source = YamlFile(ENVIRONMENT, _from_environment(settings))
        if url := settings.base_url:
            expander.fillings[url] = [Filling("DRIFTBELL_BASE_URL", 0, len(url))]
    source.data = expander.expand(source.data)
    source.stand_ins = dict.fromkeys(_credentials(source.data), HIDDEN) | expander.written
    file: ConfigFile = expander.follow_files(_validate(source, expander.unset))
    _check_references(file, source)
    monitors = _monitors(file, source)
    _check_renames(monitors, source)
    heartbeat = file.heartbeat_url or settings.heartbeat_url
    return Config(
        endpoints={
            name: _located(_with_shared_pin(name, one, monitors), folder, variables).with_mounted(
                expander.mounted_under("endpoints", name)
            )
            for name, one in file.endpoints.items()
        },
        monitors=monitors,
        alerts=file.alerts,
        budget=file.budget,
        public_url=(file.public_url or settings.public_url or "").rstrip("/") or None,
        heartbeat_url=heartbeat.get_secret_value() if heartbeat else None,
        retention=file.retention,
        settings=settings,
        source=source,
        unset=expander.unset,
        files=(settings.config_file, *settings.env_files, *expander.files),
        stamps=(*stamps, *expander.files.values()),
        fillings=expander.fillings,
    )


def _check_colons(source: YamlFile, section: Any, keys: KeyPath) -> None:
    """Without its space, `name:secret` could pass as a param or a model's name, and be stored."""
    for key, value in section.items() if isinstance(section, dict) else ():
        if value is None and ":" in key and SECRET_SHAPE.search(key):
            raise source.error((*keys, key), NO_SPACE)
        if key == "model" and isinstance(value, str) and (lost := SWALLOWED_KEY.search(value)):
            cause = f"runs on into `{lost[1]}`; put a space after its colon, and check its indent"
            raise source.error((*keys, key), cause)
        _check_colons(source, value, (*keys, key))


def _credentials(value: Any) -> Iterator[str]:
    """The same text may have been pasted under another key too."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from texts_in(item) if key in SECRET_KEYS else _credentials(item)


def _validate(source: YamlFile, unset: Mapping[KeyPath, Unset]) -> ConfigFile:
    try:
        return source.validate(ConfigFile)
    except InputError as error:
        if error.keys in unset:
            raise source.error(error.keys, unset[error.keys].cause) from None
        raise


def _check_references(file: ConfigFile, source: YamlFile) -> None:
    for name, monitor in file.monitors.items():
        _check_endpoints(file, source, name, monitor)
        for channel in monitor.alerts or ():
            if channel not in file.alerts:
                cause = f"there is no alert channel '{channel}'{suggest(channel, file.alerts)}"
                raise source.error(("monitors", name, "alerts"), cause)


def _check_endpoints(file: ConfigFile, source: YamlFile, name: str, entry: MonitorEntry) -> None:
    used = entry.endpoint_names
    for at, endpoint in enumerate(used):
        if endpoint not in file.endpoints:
            keys: KeyPath = ("endpoints", at) if entry.endpoints else ("endpoint",)
            cause = f"there is no endpoint '{endpoint}'{suggest(endpoint, file.endpoints)}"
            raise source.error(("monitors", name, *keys), cause)
    for endpoint in entry.renamed_from if isinstance(entry.renamed_from, dict) else ():
        if endpoint not in used:
            cause = f"is not an endpoint of this monitor{suggest(endpoint, used)}"
            raise source.error(("monitors", name, "renamed_from", endpoint), cause)


def _monitors(file: ConfigFile, source: YamlFile) -> dict[str, Monitor]:
    """With each `endpoints` list spelt out. `source` learns where those monitors stand."""
    found: dict[str, Monitor] = {}
    for key, entry in file.monitors.items():
        for name, monitor in entry.monitors(key).items():
            if name != key:
                place = ("monitors", key, "endpoints")
                if name in found or name in file.monitors:
                    cause = f"makes the monitor '{name}', but that name is taken; rename one"
                    raise source.error(place, cause)
                try:
                    check_name(name)
                except ValueError as error:
                    raise source.error(place, f"makes the monitor '{name}', but {error}") from None
                source.origins["monitors", name] = ("monitors", key)
            found[name] = monitor
    return found


def _check_renames(monitors: Mapping[str, Monitor], source: YamlFile) -> None:
    heirs: dict[str, str] = {}
    for name, monitor in monitors.items():
        if not (former := monitor.renamed_from):
            continue
        is_written = name in source.data["monitors"]  # or one of an entry with `endpoints`
        entry = name if is_written else name.removesuffix(f".{monitor.endpoint}")
        keys = ("monitors", entry, "renamed_from")
        if former in monitors:
            cause = f"'{former}' is still configured; remove that monitor, or this key"
            raise source.error(keys, cause)
        if heirs.setdefault(former, name) != name:
            cause = f"{heirs[former]} is renamed from '{former}' too; only one can take it over"
            raise source.error(keys, cause)


def _with_shared_pin(
    name: str, endpoint: EndpointConfig, monitors: Mapping[str, Monitor]
) -> EndpointConfig:
    """If all its monitors pin one `provider`, a probe must watch that upstream and no other."""
    pins = [one.params.get("provider") for one in monitors.values() if one.endpoint == name]
    is_shared = bool(pins) and all(pin and pin == pins[0] for pin in pins)
    if not (endpoint.probe and is_shared) or "provider" in endpoint.params:
        return endpoint
    return endpoint.model_copy(update={"params": endpoint.params | {"provider": pins[0]}})


def _located(
    endpoint: EndpointConfig, folder: Path, variables: Mapping[str, str]
) -> EndpointConfig:
    if endpoint.api == "command":
        return endpoint.model_copy(update={"cwd": str((folder / endpoint.cwd).absolute())})
    if endpoint.auth:
        endpoint = endpoint.model_copy(update={"auth": endpoint.auth.located(folder, variables)})
    if not endpoint.ca_file:
        return endpoint
    return endpoint.model_copy(update={"ca_file": str(folder / endpoint.ca_file)})


def _from_environment(settings: Settings) -> dict[str, Any]:
    if not has_config(settings):
        raise InputError(
            "there is no config here; go to its folder, or give --config. To begin, "
            "write one with `driftbell init`, or set DRIFTBELL_BASE_URL and DRIFTBELL_MODEL",
            settings.config_file,
        )
    if not (settings.base_url and settings.model):
        missing = "DRIFTBELL_MODEL" if settings.base_url else "DRIFTBELL_BASE_URL"
        raise InputError(f"{missing} is not set, and there is no {settings.config_file}")
    endpoint: dict[str, Any] = {
        "api": settings.api,
        "base_url": settings.base_url,
        "model": settings.model,
    }
    if settings.api_key:
        endpoint["api_key"] = settings.api_key.get_secret_value()
    if settings.probe:
        endpoint["probe"] = {"every": settings.probe}
    monitor = {"endpoint": "default", "evalset": settings.evalset, "schedule": settings.schedule}
    return {
        "endpoints": {"default": endpoint},
        "monitors": {"default": monitor},
        "alerts": {"default": settings.alert_url.get_secret_value()} if settings.alert_url else {},
    }
