"""Where a monitor's requests go: which model answers, and which server it depends on."""

from contextlib import suppress
from ipaddress import ip_address
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import Config
from monitor.config.variables import FileSecret
from monitor.domain.hashes import digest
from monitor.domain.monitor import MonitorState
from monitor.domain.request import with_defaults
from monitor.domain.secret_params import without_secrets

USUAL_PORTS = {"http": 80, "https": 443}
# The keys of an endpoint that say what answers.
DECIDING = ("base_url", "model", "params", "metadata", "url", "body", "command")


class Destination(NamedTuple):
    """Addresses and commands may hold secrets, so only their hashes are kept."""

    endpoint: str | None = None  # None for a harness or a push
    model: str | None = None
    target: str | None = None  # of all that decides which model answers, but no name or key
    server: str | None = None  # of the host and port, or of the program


def destination_in(config: Config, name: str) -> Destination:
    monitor = config.monitors[name]
    if not monitor.endpoint:
        return Destination()
    endpoint = config.endpoints[monitor.endpoint]
    params = without_secrets(with_defaults(monitor.params, endpoint.params))
    # A query may choose the deployment, but what a variable puts there is more likely a key.
    is_filled = endpoint.base_url in config.fillings
    address = endpoint.public_url if is_filled else Secrets().from_url(endpoint.base_url)
    parts = [endpoint.api, address.rstrip("/"), endpoint.model, params, _routing(config, endpoint)]
    setup = endpoint.application_setup(Secrets()) if endpoint.is_application else None
    target = digest([*parts, endpoint.metadata, setup])
    return Destination(monitor.endpoint, endpoint.model or None, target, digest(_server(endpoint)))


def destination_now(stored: MonitorState, config: Config | None) -> Destination:
    """As the config has it. A reader that lacks it, or its variables, takes the database's word."""
    if config and stored.name in config.monitors and _is_filled_in(config, stored.name):
        return destination_in(config, stored.name)
    return Destination(stored.endpoint, stored.model or None, stored.target, stored.server)


def share_a_server(one: Destination, other: Destination) -> bool:
    """Whether one would go down with the other. Of a harness or a push, only the model is known."""
    if one.server and other.server:
        return one.server == other.server
    name = one.endpoint or one.model
    return name is not None and name == (other.endpoint or other.model)


def _routing(config: Config, endpoint: EndpointConfig) -> Any:
    """A header may choose a gateway's provider. One from a variable or a file counts as a key."""
    written = {
        name.lower(): text
        for name, value in endpoint.headers.items()
        if not isinstance(value, FileSecret)
        if (text := value.get_secret_value()) not in config.fillings and "${" not in text
    }
    return without_secrets(written)


def _is_filled_in(config: Config, name: str) -> bool:
    endpoint = config.monitors[name].endpoint or ""
    places = [("endpoints", endpoint, key) for key in DECIDING]
    places.append(("monitors", config.entry_of(name), "params"))
    return not any(config.unset_under(*place) for place in places)


def _server(endpoint: EndpointConfig) -> list[str | int]:
    if endpoint.api == "command":  # as `python agent.py`, whichever model its options choose
        program, *arguments = endpoint.command
        if arguments[:1] == ["-m"]:  # Python's module
            del arguments[0]
        words = takewhile(lambda word: not word.startswith("-"), arguments)
        return [PurePath(program).name, *(word for word in words if word != endpoint.model)]
    url = urlsplit(endpoint.url or endpoint.base_url)
    return [_host(url.hostname or ""), url.port or USUAL_PORTS[url.scheme]]


def _host(name: str) -> str:
    """One spelling for each. No name is looked up, so two names of a remote host stay two."""
    name = name.rstrip(".")
    with suppress(ValueError):
        address = ip_address(name)
        address = getattr(address, "ipv4_mapped", None) or address
        return "localhost" if address.is_loopback or address.is_unspecified else str(address)
    return "localhost" if name.endswith(".localhost") else name
