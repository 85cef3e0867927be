"""How `reasoning_effort` reaches Claude, and the other models on Bedrock."""

import json

import pytest

from monitor.domain.request import Request
from tests.endpoints import test_bedrock as bedrock
from tests.endpoints.conftest import HELLO
from tests.endpoints.streams import STREAMED

CLAUDE = "us.anthropic.claude-sonnet-4-6"
ANSWERS = {"anthropic": STREAMED["anthropic"], "bedrock": bedrock.ONE}


@pytest.fixture
def sent(ask, server):
    """The body of the request that was answered, after any `rejections`."""

    def send(api, model, *rejections, **params):
        script = [(400, {}, json.dumps({"message": one}).encode()) for one in rejections]
        request = Request(HELLO.messages, params=params)
        reply = ask(*script, ANSWERS[api], request=request, api=api, model=model, api_key="a-key")
        assert reply.error is None
        body = server.requests[-1]["body"]
        return bedrock.valid_request(body) if api == "bedrock" else body

    return send


def thinking_in(body):
    return body.get("additionalModelRequestFields", body).get("thinking")


@pytest.mark.parametrize("api", ANSWERS)
def test_a_level_turns_claudes_thinking_on_unless_params_say_how(sent, api):
    body = sent(api, CLAUDE, reasoning_effort="high")
    assert thinking_in(body) == {"type": "adaptive"}
    assert (body.get("output_config") or body["outputConfig"]) == {"effort": "high"}
    own = {"type": "enabled", "budget_tokens": 2000}
    assert thinking_in(sent(api, CLAUDE, reasoning_effort="high", thinking=own)) == own
    assert thinking_in(sent(api, CLAUDE, reasoning_effort="high", thinking=None)) is None


@pytest.mark.parametrize("api", ANSWERS)
@pytest.mark.parametrize(
    "params", [{"temperature": 0}, {"top_p": 0.5}, {"tool_choice": "required"}]
)
def test_thinking_is_not_added_to_params_that_rule_it_out(sent, api, params):
    assert thinking_in(sent(api, CLAUDE, reasoning_effort="high", **params)) is None


@pytest.mark.parametrize("api", ANSWERS)
@pytest.mark.parametrize(
    ("effort", "rejection", "thinking"),
    [
        (
            "none",
            'type "disabled" is not supported; use "between_tools"',
            {"type": "between_tools"},
        ),
        ("low", "adaptive thinking is not supported on this model", None),
    ],
)
def test_the_type_of_thinking_is_learnt_from_a_rejection(sent, api, effort, rejection, thinking):
    assert thinking_in(sent(api, CLAUDE, rejection, reasoning_effort=effort)) == thinking


@pytest.mark.parametrize(
    ("model", "params", "cap"),
    [
        ("claude-sonnet-4-5", {}, 8192),
        ("claude-3-5-haiku", {}, 8192),
        ("claude-sonnet-4-6", {"reasoning_effort": "high"}, 32_000),
        ("claude-opus-5-5", {}, 32_000),
        ("claude-opus-5-5", {"max_tokens": 99}, 99),
    ],
)
def test_a_claude_that_thinks_has_room_to(sent, model, params, cap):
    assert sent("anthropic", model, **params)["max_tokens"] == cap


@pytest.mark.parametrize(
    ("model", "effort", "fields"),
    [
        ("openai.gpt-oss-120b-1:0", "low", {"reasoning_effort": "low"}),
        ("us.deepseek.v3-v1:0", "high", {"reasoning_effort": "high"}),
        ("us.openai.gpt-5.6", "none", {"reasoning": {"effort": "none"}}),
        ("us.amazon.nova-2-lite-v1:0", "none", {"reasoningConfig": {"type": "disabled"}}),
        (
            "us.amazon.nova-2-lite-v1:0",
            "low",
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}},
        ),
    ],
)
def test_each_family_on_bedrock_gets_its_own_field(sent, model, effort, fields):
    body = sent("bedrock", model, reasoning_effort=effort)
    assert (body["additionalModelRequestFields"], body.get("outputConfig")) == (fields, None)


def test_no_effort_is_refused_for_a_profile_that_hides_the_family(ask, server):
    profile = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
    request = Request(HELLO.messages, params={"reasoning_effort": "none"})
    reply = ask(request=request, api="bedrock", model=profile, api_key="a-key")
    assert "give the model's own field in params" in reply.error
    assert not server.requests
