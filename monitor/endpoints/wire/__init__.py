"""One file per wire format. A new one also needs its name in `config.endpoint.Api`."""

from monitor.config.endpoint import Api
from monitor.endpoints.wire.anthropic import Anthropic
from monitor.endpoints.wire.base import WireFormat
from monitor.endpoints.wire.chat import Chat
from monitor.endpoints.wire.gemini import Gemini
from monitor.endpoints.wire.responses import Responses

__all__ = ["FORMATS", "WireFormat"]

FORMATS: dict[Api, type[WireFormat]] = {
    "openai": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}
