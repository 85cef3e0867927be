"""What is particular to each gateway, and what their response headers say of a reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.endpoints.attempt import Draft, dollars, tokens
from monitor.endpoints.errors import CallError

Headers = Mapping[str, str]  # with names in lower case


@dataclass(frozen=True)
class Gateway:
    name: str
    prefix: str | None = None  # of the response headers that show that it is there
    # What asks its response cache to stand aside:
    skip_headers: Headers = field(default_factory=dict)
    skip_fields: Mapping[str, Any] = field(default_factory=dict)
    advice: str = "turn its response cache off for driftbell's key"
    # Its response headers:
    hit: Mapping[str, str] = field(default_factory=dict)  # each with a pattern for its value
    deployment: str | None = None
    fallbacks: str | None = None  # how many it went through
    fallback_model: str | None = None
    cost: str | None = None  # in USD


HIT = r"(?<![a-z])(hit|stale|updating)\b"  # also in SEMANTIC HIT and TCP_HIT

ANY = Gateway(
    "a gateway",
    skip_headers={"cache-control": "no-cache"},
    advice="have it obey `Cache-Control: no-cache`, or turn its cache off for driftbell",
    hit=dict.fromkeys(("x-cache", "x-cache-status", "cache-status", "cf-cache-status"), HIT),
)
# Only LiteLLM's row has been tried against the real thing. The others follow their makers' docs.
GATEWAYS = (
    Gateway(
        "LiteLLM",
        prefix="x-litellm-",
        skip_fields={"cache": {"no-cache": True}},
        advice='let requests with `cache: {"no-cache": true}` in their body reach it',
        hit={"x-litellm-cache-key": "."},
        deployment="x-litellm-model-id",
        fallbacks="x-litellm-attempted-fallbacks",
        fallback_model="x-litellm-model-group",
        cost="x-litellm-response-cost",
    ),
    Gateway(
        "Cloudflare AI Gateway",
        skip_headers={"cf-aig-skip-cache": "true"},
        hit={"cf-aig-cache-status": HIT},
        deployment="cf-aig-provider",
        fallbacks="cf-aig-step",
    ),
    Gateway(
        "Helicone",
        skip_headers={"helicone-cache-enabled": "false"},
        advice="take Helicone-Cache-Enabled out of the endpoint's headers",
        hit={"helicone-cache": HIT},
        deployment="helicone-provider",
        fallbacks="helicone-fallback-index",
    ),
    Gateway(
        "Portkey",
        skip_headers={"x-portkey-cache-force-refresh": "true"},
        hit={"x-portkey-cache-status": HIT},
        deployment="x-portkey-last-used-option-index",
    ),
    Gateway(
        "OpenRouter",
        skip_headers={"x-openrouter-cache": "false"},
        hit={"x-openrouter-cache-status": HIT},
    ),
    Gateway(
        "Bifrost",
        hit={"x-bifrost-cache-hit": "true"},
        deployment="x-bifrost-routing-info-provider",
        fallbacks="x-bifrost-fallback-index",
        cost="x-bifrost-cost",
    ),
    Gateway("Kong", deployment="x-kong-llm-model"),  # its cache is a plain HTTP one
    ANY,
)
# Servers ignore headers that they do not know, so all get these. Unknown fields are rejected.
SKIP_HEADERS = {name: value for one in GATEWAYS for name, value in one.skip_headers.items()}
HITS = [(name, pattern, one) for one in GATEWAYS for name, pattern in one.hit.items()]
ROUTE_HEADERS = {name for one in GATEWAYS for name in (one.deployment, one.cost, one.fallbacks)}


def skip_fields(headers: Headers) -> dict[str, Any]:
    """What the gateways behind these response headers need in the body of a request."""
    fields: dict[str, Any] = {}
    for gateway in GATEWAYS:
        if gateway.prefix and any(name.startswith(gateway.prefix) for name in headers):
            fields |= gateway.skip_fields
    return fields


def find_replay(headers: Headers, seconds: float) -> CallError | None:
    """For a response that ended `seconds` after the request."""
    for name, pattern, gateway in HITS:
        if name in headers and re.search(pattern, headers[name].lower()):
            return replayed(f"it has the header {name}", gateway)
    # Some proxies give a fresh reply the time that it took as its age.
    if (tokens(headers.get("age")) or 0) > seconds + 1:
        return replayed("its Age header says that it is older than the request")
    return None


def replayed(sign: str, gateway: Gateway = ANY) -> CallError:
    message = f"the cache of {gateway.name} replayed an earlier reply, and no model was asked"
    return CallError("replay", f"{message} ({sign})", gateway.advice)


def read_route(headers: Headers, upstream_header: str | None, draft: Draft) -> None:
    """Where the request went and what it cost. Headers know better than the body does."""
    draft.served_model = headers.get("x-ms-served-model") or draft.served_model  # Azure
    if not ROUTE_HEADERS.isdisjoint(headers):
        _read_gateways(headers, draft)
    draft.upstream = headers.get((upstream_header or "").lower()) or draft.upstream


def _read_gateways(headers: Headers, draft: Draft) -> None:
    for gateway in reversed(GATEWAYS):
        draft.upstream = headers.get(gateway.deployment or "") or draft.upstream
        # LiteLLM writes 0 where it knows no price.
        draft.billed_usd = dollars(headers.get(gateway.cost or "")) or draft.billed_usd
        if (fallbacks := tokens(headers.get(gateway.fallbacks or ""))) is not None:
            draft.fallbacks = fallbacks or draft.fallbacks or 0
        if fallbacks:
            draft.served_model = headers.get(gateway.fallback_model or "") or draft.served_model
