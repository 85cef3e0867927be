"""What a run needs of the thing that it measures."""

from typing import Any, Protocol

from monitor.config.endpoint import EndpointConfig
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.endpoints.application.command import CommandBackend
from monitor.endpoints.application.conversation import ConversationClient
from monitor.endpoints.application.http import HttpBackend
from monitor.endpoints.application.templates import Templates
from monitor.endpoints.chat.backend import ChatBackend
from monitor.endpoints.client import Client
from monitor.endpoints.meter import Meter
from monitor.endpoints.prices import CallForecast
from monitor.endpoints.redaction import Redactor


class Endpoint(Protocol):
    """Anything that turns a request into a reply. One per name and process, in one event loop."""

    config: EndpointConfig
    redactor: Redactor  # an answer comes as it was given, to be graded; mask it before it is kept

    async def complete(self, request: Request, meter: Meter | None = None) -> Reply:
        """A failed call is a reply with the status `error`. Only the meter raises anything."""

    async def weights(self) -> str | None:
        """What identifies the served weights, where the server tells."""

    def estimate_usd(self, request: Request) -> float | None:
        """A rough cost of one call before it is made. None if no price is known."""

    def forecast(self, request: Request) -> CallForecast | None:
        """What one attempt at a call may cost. None if no price is known."""

    async def aclose(self) -> None: ...


def open_endpoint(name: str, config: EndpointConfig) -> Endpoint:
    """Blocks, but calls nothing. Raises InputError for settings that cannot be used."""
    if not config.is_application:
        return Client(config, ChatBackend(name, config))
    client: type[Client[Any]] = ConversationClient if Templates(config).has_session else Client
    if config.api == "http":
        return client(config, HttpBackend(name, config))
    return client(config, CommandBackend(config))
