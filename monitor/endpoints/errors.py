"""Why a call failed, whether to try again, and what a person can do about it."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from monitor.domain.reply import Fault, Reply, ReplyStatus, ToolCall
from monitor.domain.result import HELD_BACK
from monitor.endpoints.redaction import storable

MAX_REPLY_BYTES = 8_000_000  # of one body or event, and of all the text in a stream
# What walking through JSON of an unexpected shape raises.
WRONG_SHAPE = (ValueError, TypeError, AttributeError, LookupError, RecursionError)

# Matched against a provider's codes. Messages of plain rate limits also speak of quota and billing.
QUOTA_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|billing_"
    r"|exceeded_current_quota|budget_exceeded|perday"
)
QUOTA_IN_A_400 = re.compile(r"credit balance is too low|specified (api|workspace api) usage limit")
NO_CREDIT = "prepayment credits are depleted"  # Gemini gives it the code of a rate limit
AUTH_CODE = re.compile(r"api_key_invalid|invalid_api_key|authentication_error|unauthenticated")
RATE_CODE = re.compile(r"rate_limit|slow_down|resource_exhausted")
FILTERED = re.compile(
    r"content_filter|content_policy_violation|responsibleaipolicyviolation|flagged_input"
    r"|was flagged|content exists risk|blocked by content filtering"
    r"|bio_policy|cyber_policy|misalignment_policy_violation"
    r"|violates usage guidelines|safety_check_type"
)
TOKEN_RATE_LINK = "#token-limit"  # Alibaba gives its limit per minute the code of spent credit
# Groq's code, and the messages of Bedrock and Ollama, for a tool call that the model wrote wrongly.
BAD_TOOL_CALL = re.compile(
    r"tool_use_failed|invalid sequence as part of tool ?use|error parsing tool call", re.I
)
# Responses reports these inside a 200, where an error is otherwise taken for the server's.
BAD_INPUT_CODE = re.compile(r"invalid_prompt|data_residency_mismatch|(\w+_)?image(_\w+)?")
OVER_TOKEN_RATE = re.compile(r"request too large for .{0,200}tokens per")
NEEDS_RESPONSES = re.compile(r"(use|only supported in) /?v1/responses")
TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) is too long"
    r"|maximum (context|model|prompt) length"
    r"|exceed\w* [\w' ]{0,30}context (window|size|length|limit)"
    r"|input token count.{0,30}exceeds|exceeded model token limit|reduce the length of the messages"
)
RAISE_CAP = "raise max_tokens in the monitor's params"
ADVICE = {
    401: "check the endpoint's api_key",
    403: "check that the api_key may use this model",
    404: "check base_url (most end in /v1), model and api (most servers speak `openai`)",
    405: "check base_url (most end in /v1) and api",
    407: "check the credentials in the proxy variable",
}
# The faults in which the server has a say. The messages of the others are our own.
SUMMARIES: dict[Fault, str] = {
    "auth": "the credentials were refused",
    "forbidden": "the request was forbidden",
    "quota": "payment is required",
    "request": "the request was rejected",
    "rate_limit": "the rate limit was reached",
    "server": "the server failed",
}


@dataclass
class CallError(Exception):
    """One failed attempt. Its message is not yet redacted."""

    fault: Fault
    message: str
    advice: str = ""
    retry: bool = False
    wait: float | None = None  # seconds that the server asked for
    status: ReplyStatus = "error"  # a content filter or a long prompt is no fault of the endpoint
    is_broken_off: bool = False  # the connection ended while the model may have been writing
    reply: Reply | None = None  # to be graded, where what the server rejected is the model's answer

    def summary(self, http_status: int | None) -> str | None:
        """What stands for the message when the case is blind. None if it cannot quote a case."""
        if self.fault not in SUMMARIES:
            return None
        code = f"HTTP {http_status}: " if http_status and http_status >= 300 else ""
        return f"{code}{SUMMARIES[self.fault]} {HELD_BACK}"

    def advise(self, message: str) -> str:
        if self.wait:
            message = f"{message.rstrip('.')} (asked to wait {self.wait:.3g} s)"
        return f"{message.rstrip('.')}; {self.advice}" if self.advice else message


def too_large() -> CallError:
    return CallError(
        "server",
        f"the reply passed the size cap of {MAX_REPLY_BYTES // 1_000_000} MB",
        advice="set max_tokens in the monitor's params",
    )


def from_response(code: int, headers: Mapping[str, str], body: bytes) -> CallError:
    if 300 <= code < 400:
        target = re.sub(r"(?<=//)[^/]*@|[?#].*", "", headers.get("location", ""))
        advice = "redirects are not followed, so set base_url to the final address"
        return CallError("request", f"HTTP {code}: redirected to {target or 'nowhere'}", advice)
    text = body.decode(errors="replace")
    try:
        error = _unwrap(json.loads(text))
    except (ValueError, RecursionError):
        error = {"message": re.sub(r"<[^<>]*>", " ", text)}  # a proxy's HTML page
    failure = _classify(code, error, _wait_in_headers(headers))
    failure.message = f"HTTP {code}: {failure.message}"
    final = failure.fault in ("auth", "forbidden", "quota") or failure.status != "error"
    if (told := headers.get("x-should-retry")) and not final:
        failure.retry = told == "true"
    return failure


def from_event(document: Any) -> CallError:
    """An error that came inside a reply with status 200."""
    error = _unwrap(document)
    code = str(error.get("code"))
    bad_input = error.get("type") == "invalid_request_error" or BAD_INPUT_CODE.fullmatch(code)
    guess = 400 if bad_input else 500
    failure = _classify(int(code) if re.fullmatch(r"[45]\d\d", code) else guess, error, None)
    # Only here: with an HTTP 400, gateways also use this code for a malformed request.
    if code == "invalid_prompt" and failure.status == "error":
        failure = CallError("request", failure.message, status="refused")
    failure.message = f"the reply carried an error: {failure.message}"
    return failure


def _unwrap(document: Any) -> dict[str, Any]:
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return {"message": document}
    inner = document.get("error")
    if isinstance(inner, dict):
        return inner
    return {"message": inner or document.get("detail") or document.get("Message"), **document}


def _message(error: dict[str, Any]) -> str:
    message = str(error.get("message") or error.get("code") or error.get("type") or "").strip()
    return message or "no reason given"


def _upstream_cause(error: dict[str, Any]) -> str:
    """OpenRouter's own message is only "Provider returned error"."""
    metadata = error.get("metadata")
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return ""
    with suppress(*WRONG_SHAPE):
        raw = json.loads(raw)
    cause = _unwrap(raw).get("message") or raw
    return f" ({metadata.get('provider_name') or 'upstream'}: {cause})"


def _rejected_answer(error: dict[str, Any], message: str) -> Reply | None:
    """Some servers check the model's tool calls and JSON, and report a bad one as an error."""
    code, written = error.get("code"), storable(str(error.get("failed_generation") or ""))
    if BAD_TOOL_CALL.search(f"{code} {message}"):
        # Under a name that no tool has, it is wrong whether or not a call was expected.
        call = ToolCall("tool_use_failed", written or storable(message))
        return Reply(tool_calls=(call,), finish_reason=call.name)
    if code == "json_validate_failed":
        return Reply(text=written, finish_reason=code)
    return None


def _classify(code: int, error: dict[str, Any], wait: float | None) -> CallError:
    message = _message(error) + _upstream_cause(error)
    if reply := _rejected_answer(error, message):
        return CallError("request", message, status=reply.status, reply=reply)
    labels = str({key: value for key, value in error.items() if key != "message"}).lower()
    everything = f"{labels} {message.lower()}"
    if wait is None and (delay := re.search(r"'retrydelay': '(\d{1,9}(\.\d+)?)s'", labels)):
        wait = float(delay[1])

    # OpenRouter's `metadata` holds an upstream's code, which is about OpenRouter's own account.
    own_codes = str({key: error[key] for key in error.keys() - {"message", "metadata"}}).lower()
    is_token_rate = TOKEN_RATE_LINK in everything
    if (
        (QUOTA_CODE.search(own_codes) and not is_token_rate)
        or NO_CREDIT in everything
        or (code == 402 and wait is None)
        or (code == 400 and QUOTA_IN_A_400.search(everything))
    ):
        return CallError("quota", message, "the quota or credit is spent: add some at the provider")
    if OVER_TOKEN_RATE.search(everything):  # no wait is long enough
        advice = "the case and its output cap are over the account's limit on tokens"
        return CallError("request", message, advice, status="unsupported")
    if code in (402, 429, 498) or RATE_CODE.search(labels) or is_token_rate:
        advice = "lower concurrency or set requests_per_minute"
        return CallError("rate_limit", message, advice, retry=True, wait=wait)
    if code != 401 and FILTERED.search(everything if code < 500 else labels):
        return CallError("request", message, status="refused")
    if code == 400 and "output limit was reached" in everything:
        return CallError("request", message, RAISE_CAP, status="truncated")
    if code < 500 and NEEDS_RESPONSES.search(everything):
        return CallError("request", message, "set the endpoint's api to openai-responses")
    if code == 413 or TOO_LONG.search(everything):
        advice = "the case does not fit the model's context window"
        return CallError("request", message, advice, status="unsupported")
    if code in (401, 407) or AUTH_CODE.search(labels):
        return CallError("auth", message, ADVICE.get(code, ADVICE[401]))
    if code == 403:
        return CallError("forbidden", message, ADVICE[code])
    if code in (408, 409, 424) or code >= 500:
        return CallError("server", message, retry=True, wait=wait)
    return CallError("request", message, ADVICE.get(code, "check the model and the params"))


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    try:
        until = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max((until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
