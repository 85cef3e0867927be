"""What a call costs: at the configured price, else at the list that genai-prices bundles.

A call whose usage is not known is estimated.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from importlib.metadata import version
from statistics import fmean
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Image, Opaque, Text
from monitor.domain.price import Rates, cost
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.endpoints import price_rules
from monitor.endpoints.attempt import Attempt, tokens
from monitor.endpoints.self_hosted import is_own_copy, is_own_server

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

log = logging.getLogger(__name__)

CHARACTERS_PER_TOKEN = 4
TURN_CHARACTERS = 32  # for the role and the marks around a message
ENCODED_FILE = re.compile(r"[\w+/=-]{1000,}", re.ASCII)  # in a provider's own kind of part
SHORT_PROMPT = 8000  # tokens; no listed price rises with length this early
IMAGE_TOKENS = 1000  # providers scale an image down, so its bytes say little
FIRST_GUESS_TOKENS = 500  # of output, until the endpoint has reported some
TOKENS_PER_SECOND = 100  # that a model is taken to write, by judgement
NATIVE_CAPS = (("generationConfig", "maxOutputTokens"), ("inferenceConfig", "maxTokens"))
LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


class ServiceLevel(NamedTuple):
    """What a call was served with, as far as that changes its price."""

    tier: str | None = None
    speed: str | None = None

    @classmethod
    def of(cls, tier: Any, speed: Any) -> "ServiceLevel":
        names = (str(one).lower() if one else None for one in (tier, speed))
        return cls(*(None if one in price_rules.STANDARD_TIERS else one for one in names))

    @classmethod
    def asked(cls, params: Mapping[str, Any]) -> "ServiceLevel":
        return cls.of(params.get("service_tier"), params.get("speed"))


STANDARD = ServiceLevel()


@dataclass(frozen=True, slots=True)
class PriceQuote:
    """A change of the standard list is news, and a dearer service is a regression."""

    standard: Rates
    charged: Rates  # for the call's service
    long_surcharge: float = 0.0  # on a cache write that is kept for an hour or more
    is_tier_known: bool = True  # or it is charged as standard

    def cost(self, sent: int, received: int, cached: int, written: int, for_long: int) -> float:
        cached = min(cached, sent)
        written = min(written, sent - cached)
        surcharge = min(for_long, written) * self.long_surcharge / 1e6
        return float(cost(self.charged, sent, received, cached, written)) + surcharge


class CallForecast(NamedTuple):
    """In USD."""

    estimate: float
    most: float
    is_capped: bool


class Billing:
    """The cost of one endpoint's replies, and estimates that learn from them."""

    def __init__(self, config: EndpointConfig) -> None:
        self._prices = PriceList(config)
        self._configured = config.price is not None
        self._is_application = config.is_application
        self._usual_output: float | None = None
        self._last_service = STANDARD  # an account can have a tier that no request names
        self._model, self._has_warned = config.model, False

    def estimate(self, request: Request, received_characters: int = 0) -> float | None:
        output = max(self._likely_output(request), received_characters // CHARACTERS_PER_TOKEN)
        return self._cost_of(request, prompt_tokens(request), output)

    def forecast(self, request: Request, seconds: float) -> CallForecast | None:
        """Of an attempt that may last so long. Without a cap, only time bounds its output."""
        prompt, output = prompt_tokens(request), self._likely_output(request)
        cap = self._cap_of(request)
        longest = cap or max(output, round(seconds * TOKENS_PER_SECOND))
        estimate, most = (self._cost_of(request, prompt, one) for one in (output, longest))
        if estimate is None or most is None:
            return None
        return CallForecast(estimate, most, is_capped=cap is not None)

    def so_far(self, request: Request, seconds: float) -> float | None:
        """Of an attempt that was cut off. At its cap, a blip of seconds would spend a budget."""
        output = max(self._likely_output(request), round(seconds * TOKENS_PER_SECOND))
        output = min(output, self._cap_of(request) or output)
        return self._cost_of(request, prompt_tokens(request), output)

    def charge(self, reply: Reply, attempt: Attempt, request: Request) -> None:
        """Fill in the cost of one attempt, and what it counts against a budget."""
        draft = attempt.draft
        asked = ServiceLevel.asked(request.params)
        service = ServiceLevel.of(draft.service_tier or asked.tier, draft.speed or asked.speed)
        if draft.service_tier:
            self._last_service = service
        if attempt.failure is None:
            self._prices.notice_source(reply)
        if draft.billed_usd is not None and not self._configured:
            reply.cost_usd = draft.billed_usd
        else:
            self._charge_listed(reply, service, draft.usage.cache_write_long or 0)
        reply.spent_usd = reply.cost_usd or 0.0
        # The usage of a broken stream is that of its start.
        if attempt.may_be_billed and (reply.cost_usd is None or not attempt.draft.finished):
            reply.spent_usd = max(reply.spent_usd, self.estimate(request, attempt.draft.size) or 0)
            if attempt.has_timed_out and (forecast := self.forecast(request, attempt.seconds)):
                reply.spent_usd = max(reply.spent_usd, forecast.most)
            elif attempt.is_cut_off:
                reply.spent_usd = max(reply.spent_usd, self.so_far(request, attempt.seconds) or 0)
        if attempt.failure is None and reply.output_tokens is not None and not request.is_embedding:
            usual = reply.output_tokens if self._usual_output is None else self._usual_output
            self._usual_output = usual + (reply.output_tokens - usual) / 10

    def _likely_output(self, request: Request) -> int:
        output = round(FIRST_GUESS_TOKENS if self._usual_output is None else self._usual_output)
        return min(output, self._cap_of(request) or output)

    def _cap_of(self, request: Request) -> int | None:
        """On all the output of a call. An application need not keep to any."""
        params, cap = request.params, request.output_cap
        for section, name in NATIVE_CAPS:  # which the wire format lays over the common names
            if isinstance(native := params.get(section), Mapping):
                cap = native.get(name, cap)
        if self._is_application or not (each := tokens(cap)):
            return None
        return each * (tokens(params.get("n")) or 1)

    def _cost_of(self, request: Request, prompt: int, output: int) -> float | None:
        asked = ServiceLevel.asked(request.params)
        quote = self._prices.quote(prompt, service=asked if any(asked) else self._last_service)
        if quote is None:
            return None
        return float(cost(quote.charged, prompt, 0 if request.is_embedding else output))

    def _charge_listed(self, reply: Reply, service: ServiceLevel, long_writes: int) -> None:
        sent, received = reply.input_tokens, reply.output_tokens
        if sent is None or received is None:
            return
        if not (quote := self._prices.quote(sent, reply.served_model, service)):
            return
        if not (quote.is_tier_known or self._has_warned):
            log.warning(unknown_tier(self._model, service))
            self._has_warned = True
        in_cache = reply.cached_tokens or 0, reply.cache_write_tokens or 0
        reply.price = quote.standard
        reply.cost_usd = quote.cost(sent, received, *in_cache, long_writes)


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    model: "ModelInfo"
    provider: str
    has_tiers: bool  # a reseller that borrows the maker's list does not borrow its service tiers
    regional_factor: float

    def quote(self, input_tokens: int, service: ServiceLevel, minute: int) -> PriceQuote | None:
        now = datetime.fromtimestamp(60 * minute, UTC)
        # A model for embeddings has no output, and so no price for it.
        unlisted = {"output": 0.0} if "embed" in self.model.id else {}
        standard = unlisted | _rates(self.model.get_prices(now), input_tokens, self.regional_factor)
        if "input" not in standard or "output" not in standard:
            return None
        variants = self.model.price_variants if self.has_tiers else None
        tiers = {variant.when.get("service_tier") for variant in variants or ()}
        tier_factor: float | None = 1.0
        if service.tier and service.tier not in tiers:
            tier_factor = price_rules.TIER_FACTORS.get(self.provider, {}).get(service.tier)
        context = {"service_tier": service.tier or "", "speed": service.speed or ""}
        listed = self.model.get_prices(now, context if variants else None)
        factor = self.regional_factor * (tier_factor or 1)
        charged = unlisted | _rates(listed, input_tokens, factor)
        for_long = price_rules.LONG_CACHE_WRITE * charged["input"]
        if (for_hour := getattr(listed, "cache_write_1h_mtok", None)) is not None:
            for_long = factor * _at_length(for_hour, input_tokens)
        surcharge = for_long - charged.get("cache_write", charged["input"])
        return PriceQuote(standard, charged, surcharge, is_tier_known=tier_factor is not None)


class PriceList:
    """Building one without a configured price loads the bundled list, which takes a while."""

    def __init__(self, config: EndpointConfig) -> None:
        self._url = config.public_url
        price = config.price and config.price.model_dump(exclude_none=True)
        self._configured = PriceQuote(price, price) if price else None
        self._provider = None if price else _provider_of(config)
        self._asked = None if price else self._look_up(config.model)
        self._served: dict[str, Listing | None] = {}
        self._is_own_server = False
        self._quote = lru_cache(maxsize=16)(Listing.quote)  # most calls get the same one

    def notice_source(self, reply: Reply) -> None:
        if self._provider is None and not self._configured:
            self._is_own_server = is_own_server(reply.fingerprint, reply.served_model)

    def quote(
        self,
        input_tokens: int = 0,
        served_model: str | None = None,
        service: ServiceLevel = STANDARD,
    ) -> PriceQuote | None:
        """Listed rates depend on the date, the hour, the prompt's length and the service tier."""
        if self._configured or self._is_own_server:
            return self._configured
        if served_model and served_model not in self._served:
            self._served[served_model] = self._look_up(served_model)
        listing = self._served.get(served_model or "") or self._asked
        length = input_tokens if input_tokens > SHORT_PROMPT else 0
        return self._quote(listing, length, service, int(time() // 60)) if listing else None

    def coming_change(self) -> float:
        """The mean listed price of the next 30 days, over today's."""
        if not (listing := self._asked):
            return 1.0
        minutes = (int(time() + timedelta(days=day).total_seconds()) // 60 for day in range(30))
        quotes = [listing.quote(0, STANDARD, minute) for minute in minutes]
        costs = [
            cost(one.standard, FIRST_GUESS_TOKENS, FIRST_GUESS_TOKENS) for one in quotes if one
        ]
        return round(fmean(costs) / costs[0], 9) if costs and costs[0] else 1.0

    def _look_up(self, name: str) -> Listing | None:
        from genai_prices.data_snapshot import get_snapshot

        name = name.removeprefix("models/")
        if self._provider is None and is_own_copy(self._url, name):
            return None
        if self._provider and self._provider.id == "google":
            name = name.rpartition("/")[2]  # Vertex puts the publisher first
        try:  # a gateway has no provider, so that goes by the model's name
            provider, model = get_snapshot().find_provider_model(name, self._provider, None, None)
        except LookupError:
            return None
        is_own = any(model is own for own in provider.models)
        return Listing(model, provider.id, is_own, price_rules.regional_factor(self._url, model.id))


def list_version() -> str:
    return f"genai-prices {version('genai-prices')}"


def unknown_tier(model: str, service: ServiceLevel) -> str:
    return (
        f"no price is listed for the tier '{service.tier}' of {model}, so its calls count at the "
        "standard price; set the endpoint's `price`"
    )


def is_priced(config: EndpointConfig) -> bool:
    """Whether the cost of a call is known before it is made, as a budget needs."""
    return PriceList(config).quote() is not None


def prompt_tokens(request: Request) -> int:
    """A rough count, before the endpoint has given its own."""
    characters, attached = len(str((request.tools, request.response_schema))), 0
    for message in request.messages:
        characters += TURN_CHARACTERS + sum(len(str(call.as_chat())) for call in message.calls)
        for part in message.content:
            match part:
                case Text(text):
                    characters += len(text)
                case Image():
                    attached += IMAGE_TOKENS
                case Opaque(value):
                    text, files = ENCODED_FILE.subn("", str(value))
                    characters, attached = characters + len(text), attached + files * IMAGE_TOKENS
    return characters // CHARACTERS_PER_TOKEN + attached


def _provider_of(config: EndpointConfig) -> "Provider | None":
    from genai_prices.data_snapshot import get_snapshot

    # A cloud is also reached through private links, whose hosts the list does not know.
    url, cloud = config.public_url, None
    if config.api == "bedrock" or "//bedrock-mantle." in url:
        cloud = "aws"
    elif re.search("/projects/[^/]+/locations/", url):
        cloud = "google"
    try:
        return get_snapshot().find_provider(None, cloud, url)
    except LookupError:
        return None


def _rates(listed: "ModelPrice", input_tokens: int, factor: float) -> dict[str, float]:
    return {
        key: round(factor * _at_length(price, input_tokens), 12)
        for key, name in LISTED_AS.items()
        if (price := getattr(listed, name)) is not None
    }


def _at_length(price: Any, input_tokens: int) -> float:
    """A long prompt reprices the whole call."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]
    return float(reached[-1] if reached else getattr(price, "base", price))
