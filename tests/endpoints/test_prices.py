import json

import pytest

from monitor.config.endpoint import EndpointConfig
from monitor.domain.message import Image, Message, Opaque, Text
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.endpoints.attempt import Attempt, Usage
from monitor.endpoints.prices import Billing
from tests.endpoints.conftest import HELLO

OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
VERTEX = "/v1/projects/p/locations/global/publishers"


def charged(url, model, *, tier=None, speed=None, usage=None, fingerprint=None, **settings):
    attempt, reply = Attempt(sent=True), Reply()
    draft = attempt.draft
    draft.usage, draft.service_tier = usage or Usage(input=1000, output=100), tier
    draft.fingerprint, draft.speed = fingerprint, speed
    draft.describe(reply, str)
    Billing(EndpointConfig(base_url=url, model=model, **settings)).charge(reply, attempt, HELLO)
    return reply


@pytest.mark.parametrize(
    ("url", "model", "service", "factor"),
    [
        (OPENAI, "gpt-5.1", {"tier": "priority"}, 2),
        (OPENAI, "gpt-5.1", {"tier": "flex"}, 0.5),
        (GEMINI, "gemini-3.8-flash", {"tier": "priority"}, 1.8),
        (GEMINI, "gemini-3.8-flash", {"tier": "flex"}, 0.5),
        (BEDROCK, "us.amazon.nova-pro-v1:0", {"tier": "priority"}, 1.75),
        ("https://api.anthropic.com", "claude-opus-5-5", {"speed": "fast"}, 2),
    ],
)
def test_a_service_changes_the_cost_and_not_the_price_list(url, model, service, factor):
    usual, tiered = charged(url, model), charged(url, model, **service)
    assert tiered.cost_usd == pytest.approx(factor * usual.cost_usd)
    assert tiered.price == usual.price


def test_a_tier_without_a_price_counts_as_standard_and_says_so(caplog):
    assert charged(OPENAI, "gpt-5.1", tier="gold").cost_usd == charged(OPENAI, "gpt-5.1").cost_usd
    assert "no price is listed for the tier 'gold'" in caplog.text


@pytest.mark.parametrize(
    ("url", "regional", "model", "api"),
    [
        (OPENAI, "https://eu.api.openai.com/v1", "gpt-5.6", "openai"),
        (
            f"https://aiplatform.googleapis.com{VERTEX}",
            f"https://us-east5-aiplatform.googleapis.com{VERTEX.replace('global', 'us-east5')}",
            "claude-sonnet-4-6",
            "anthropic",
        ),
    ],
)
def test_a_regional_address_costs_a_tenth_more(url, regional, model, api):
    usual = charged(url, model, api=api).cost_usd
    assert charged(regional, model, api=api).cost_usd == pytest.approx(1.1 * usual)


def test_openais_long_cache_write_costs_twice_the_input(ask):
    details = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 1000}}
    usage = {"input_tokens": 1000, "output_tokens": 0, "input_tokens_details": details}
    whole = json.dumps({"output": [], "usage": usage}).encode()
    reply = ask(whole, api="openai-responses", model="gpt-5.6", stream=False)
    assert reply.cost_usd == pytest.approx(2 * 1000 * reply.price["input"] / 1e6)


def test_a_cache_write_for_an_hour_costs_more():
    usage = Usage(input=1000, output=0, cache_write=900, cache_write_long=600)
    reply = charged("https://api.anthropic.com", "claude-sonnet-4-5", usage=usage)
    assert reply.cost_usd == pytest.approx((100 * 3 + 300 * 3.75 + 600 * 6) / 1e6)


@pytest.mark.parametrize(
    ("url", "model", "fingerprint"),
    [
        ("https://llm.example.com/v1", "deepseek-r1:8b", None),
        ("http://localhost:4567/v1", "deepseek-r1", None),
        ("http://gpu.example.com:8000/v1", "kimi-k3", None),
        ("http://localhost:4567/v1", "gpt-4o", "fp_ollama"),
        ("https://llm.example.com/v1", "kimi-k3", "b6500-a7a98e0f"),
    ],
)
def test_a_model_of_ones_own_is_not_priced_as_the_hosted_one(url, model, fingerprint):
    assert charged(url, model, fingerprint=fingerprint).cost_usd is None
    price = {"input": 1, "output": 0}
    assert charged(url, model, fingerprint=fingerprint, price=price).cost_usd == 0.001


@pytest.mark.parametrize(
    ("url", "api", "model", "rate"),
    [
        ("http://localhost:8080/v1", "openai", "gpt-5.1", 1.25),
        ("https://link.example.com", "bedrock", "us.amazon.nova-pro-v1:0", 0.8),
        (
            "https://link.example.com",
            "bedrock",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            3.3,
        ),
        (
            f"https://aiplatform.googleapis.com{VERTEX}",
            "anthropic",
            "claude-sonnet-4-5@20250929",
            3,
        ),
        (f"https://link.example.com{VERTEX}", "openai", "google/gemini-3.1-pro-preview", 2),
    ],
)
def test_gateways_and_clouds_are_priced(url, api, model, rate):
    assert charged(url, model, api=api).price["input"] == rate


@pytest.mark.parametrize("part", [Image, lambda data: Opaque({"source": {"data": data}})])
def test_an_image_is_not_estimated_by_its_bytes(part):
    billing = Billing(EndpointConfig(base_url=OPENAI, model="m", price={"input": 1, "output": 0}))
    parts = Text("What is this?"), part("data:image/png;base64," + "QUJD" * 500_000)
    assert 0.001 < billing.estimate(Request([Message("user", parts)])) < 0.0011
