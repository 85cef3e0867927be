"""A user's graders. This file's hash is part of the pins, so it must never be edited."""

import json

from monitor.graders import Case, Grade, Reply

OF_A_CASE = ("id", "expected", "category", "tools", "response_schema", "blind", "hash")
OF_A_REPLY = (
    *("text", "reasoning", "status", "finish_reason", "refusal", "fault", "error", "attempts"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
    *("request_id", "served_model", "fingerprint", "upstream"),
)
TIMINGS = ("latency_ms", "ttft_ms", "first_answer_ms", "tokens_per_second")


def observant(case: Case, reply: Reply, prefix: str) -> Grade:
    """Its reason lists what it was given, so that a test can see any change."""
    assert isinstance(case, Case) and isinstance(reply, Reply)
    assert all((getattr(reply, name) or 0) >= 0 for name in TIMINGS)
    seen = [
        prefix,
        [getattr(case, name) for name in OF_A_CASE],
        [(message["role"], message.get("content").lower()) for message in case.messages],
        case.messages,
        case.fields["input"],
        [grader["type"] for grader in case.graders],
        [getattr(reply, name) for name in OF_A_REPLY],
        [(call.name, json.loads(call.arguments)) for call in reply.tool_calls],
        [round(usd, 6) for usd in (reply.cost_usd, reply.spent_usd, reply.price["input"])],
    ]
    grade = Grade(correct=True, reason=json.dumps(seen), judge_model="me", judge_cost_usd=0.001)
    return Grade(grade.correct, grade.reason, grade.judge_model, grade.judge_cost_usd)


async def plain(case, reply):
    return reply.text == str(case.expected)


def undecided(case, reply):
    return Grade(None, "cannot tell")
