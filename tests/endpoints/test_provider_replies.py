import json

import pytest

from monitor.config.endpoint import EndpointConfig
from monitor.domain.case import Case
from monitor.endpoints.attempt import Draft
from monitor.endpoints.chat.backend import FORMATS
from monitor.graders.tools import ToolCalls
from tests.endpoints import test_bedrock as bedrock
from tests.fakes import chunk, events

TOO_LARGE = (
    "Request too large for m in organization o on tokens per min (TPM): Limit 6, Requested 9"
)
BAD_CALL = {
    "message": "Failed to call a function.",
    "code": "tool_use_failed",
    "failed_generation": '<function=look{"topic": "rate_limit"}',
}
NOVAS_BAD_CALL = "Model produced invalid sequence as part of ToolUse."
NATIVE = {"native_finish_reason": "MALFORMED_FUNCTION_CALL"}
XAIS_BLOCK = {
    "code": "permission-denied",
    "error": "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO",
}


def rejection(status, headers=None, /, **error):
    return status, headers or {}, json.dumps({"error": error}).encode()


def failed_response(code):
    response = {"status": "failed", "error": {"code": code, "message": "No."}}
    return events({"type": "response.failed", "response": response})


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_over_the_limit_on_tokens_is_unsupported_and_not_retried(ask, status):
    error = rejection(
        status, {"x-should-retry": "true"}, message=TOO_LARGE, code="rate_limit_exceeded"
    )
    reply = ask(error, retries=2)
    assert (reply.status, reply.attempts) == ("unsupported", 1)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("bio_policy", "refused"),
        ("cyber_policy", "refused"),
        ("invalid_prompt", "refused"),
        ("invalid_image_url", "error"),
    ],
)
def test_a_response_that_failed_for_its_input_is_not_retried(ask, code, status):
    reply = ask(failed_response(code), api="openai-responses", retries=2)
    assert (reply.status, reply.attempts) == (status, 1)


def test_a_gateway_that_calls_a_malformed_request_an_invalid_prompt_has_not_refused(ask):
    reply = ask(rejection(400, code="invalid_prompt", message="Invalid Responses API request"))
    assert (reply.status, reply.fault) == ("error", "request")


def test_a_400_for_the_output_limit_is_a_truncated_reply(ask):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    reply = ask(rejection(400, message=message))
    assert (reply.status, reply.fault) == ("truncated", None)
    assert "raise max_tokens" in reply.error


@pytest.mark.parametrize(
    "answer",
    [
        rejection(400, **BAD_CALL),
        events(chunk(reasoning="hm"), {"error": BAD_CALL}),
        b"event: error\n" + events({"error": BAD_CALL}),
    ],
)
def test_a_call_that_groq_rejects_is_the_models_wrong_answer(ask, answer):
    reply = ask(answer, retries=2)
    assert (reply.status, reply.error, reply.attempts) == ("ok", None, 1)
    assert reply.tool_calls[0].arguments == BAD_CALL["failed_generation"]
    for expected in ("look", []):
        assert not ToolCalls().grade(Case("c", (), expected=expected), reply).correct


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        ("bedrock", (424, {}, json.dumps({"message": NOVAS_BAD_CALL}).encode())),
        ("bedrock", bedrock.exception("modelStreamErrorException", NOVAS_BAD_CALL)),
        ("bedrock", bedrock.stream(stop="malformed_tool_use")),
        ("openai", rejection(500, message="error parsing tool call: raw='{', err=unexpected end")),
        ("gemini", events({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})),
        ("openai", events({"choices": [{"finish_reason": "error", **NATIVE}]}, "[DONE]")),
        (
            "openai",
            events({"choices": [{"finish_reason": "stop", "provider_specific_fields": NATIVE}]}),
        ),
        ("openai", events(chunk("malformed_function_call"))),
        ("gemini", events({"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]})),
    ],
)
def test_a_broken_tool_call_is_wrong_and_is_not_sampled_again(ask, api, answer):
    reply = ask(answer, api=api, api_key="a-key", retries=2)
    assert (reply.status, reply.error, reply.attempts) == ("ok", None, 1)
    for expected in ("look", []):
        assert not ToolCalls().grade(Case("c", (), expected=expected), reply).correct


@pytest.mark.parametrize(
    "answer",
    [
        (403, {}, json.dumps(XAIS_BLOCK).encode()),
        rejection(400, code="cyber_policy", message="No."),
    ],
)
def test_a_blocked_prompt_is_a_refusal(ask, answer):
    reply = ask(answer, retries=2)
    assert (reply.status, reply.fault, reply.attempts) == ("refused", None, 1)


def test_one_forbidden_prompt_does_not_stop_a_run_but_a_forbidden_model_does(project, server):
    server.status = lambda number: 403 if number == 7 else 200
    assert project.run()["graded"] == 39
    server.status = lambda number: 403
    server.requests.clear()
    assert "may use this model" in project.run(code=3)["problem"]
    assert len(server.requests) < 20


@pytest.mark.parametrize(
    "error",
    [
        {
            "message": "Provider returned error",
            "metadata": {"provider_error_code": "insufficient_quota"},
        },
        {
            "message": "You exceeded your quota. See https://help.example.com/errors#token-limit",
            "code": "insufficient_quota",
        },
    ],
)
def test_a_passing_limit_that_is_worded_as_spent_credit_is_waited_out(ask, error):
    reply = ask(rejection(429, {"retry-after": "0"}, **error), retries=1)
    assert (reply.text, reply.attempts) == ("1", 2)


def test_json_that_groq_rejects_is_graded_as_the_answer(ask):
    reply = ask(rejection(400, code="json_validate_failed", failed_generation='{"a": '))
    assert (reply.status, reply.text) == ("ok", '{"a": ')


def test_geminis_depleted_credit_is_spent_quota(ask):
    message = "Your prepayment credits are depleted. Please go to AI Studio."
    reply = ask(rejection(429, message=message, status="RESOURCE_EXHAUSTED"), retries=2)
    assert (reply.fault, reply.attempts) == ("quota", 1)


@pytest.mark.parametrize(
    "raw", ["bad top_k", '{"error": {"message": "bad top_k"}}', {"message": "bad top_k"}]
)
def test_openrouters_error_names_the_upstream_and_its_cause(ask, raw):
    metadata = {"raw": raw, "provider_name": "Acme"}
    reply = ask(rejection(400, message="Provider returned error", metadata=metadata))
    assert "Provider returned error (Acme: bad top_k)" in reply.error
    assert "top_k" not in reply.error_summary


def test_chat_that_rejects_tools_points_to_responses(ask):
    message = (
        "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    )
    reply = ask(rejection(400, message=message))
    assert "api to openai-responses" in reply.error
    assert "api to openai-responses" in reply.error_summary


def test_mistrals_cached_tokens_are_read(ask):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "num_cached_tokens": 7}
    assert ask(events(chunk("stop", content="1") | {"usage": usage})).cached_tokens == 7


def test_snowflakes_reasoning_is_read_from_its_details(ask):
    details = [{"type": "reasoning.text", "text": "hmm"}]
    assert ask(events(chunk("stop", content="1", reasoning_details=details))).reasoning == "hmm"


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_the_tier_that_served_a_call_is_read(api):
    wire, draft = FORMATS[api](EndpointConfig(api=api, base_url="http://x", model="m")), Draft()
    wire.read({"service_tier": "priority", "choices": [], "output": []}, draft)
    assert draft.service_tier == "priority"


def test_a_routers_later_chunks_name_the_model_and_its_price(ask):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    first = chunk(content="1") | {"model": "model-router"}
    last = chunk("stop") | {"model": "gpt-4o-mini-2024-07-18", "usage": usage}
    reply = ask(events(first, last), model="model-router")
    assert reply.served_model == "gpt-4o-mini-2024-07-18"
    assert reply.cost_usd == pytest.approx((1000 * 0.15 + 100 * 0.6) / 1e6)


COUNTS = {"prompt_tokens": 10_000, "completion_tokens": 100}
CLAUDES_PRICE = {"input": 3, "output": 15, "cache_write": 3.75}


@pytest.mark.parametrize(
    ("usages", "price", "usd"),
    [
        ([COUNTS | {"cache_creation_input_tokens": 9000}], CLAUDES_PRICE, 0.03825),
        (
            [COUNTS | {"prompt_tokens": 1000, "cache_creation_input_tokens": 9000}],
            CLAUDES_PRICE,
            0.03825,
        ),
        (
            [{"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.036}}],
            None,
            0.036,
        ),
        ([{"cost": {"request_cost": 0.006, "total_cost": 0.00753}}], None, 0.00753),
        ([COUNTS, dict.fromkeys(COUNTS, 0)], CLAUDES_PRICE, 0.0315),
        ([COUNTS | {"cost": 0.5}, dict.fromkeys([*COUNTS, "cost"], 0)], None, 0.5),
    ],
)
def test_usage_and_cost_are_read_in_each_spelling(ask, usages, price, usd):
    reports = ({"choices": [], "usage": usage} for usage in usages)
    reply = ask(events(chunk("stop", content="1"), *reports), price=price)
    assert reply.cost_usd == pytest.approx(usd)
