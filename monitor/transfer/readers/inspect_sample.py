"""One sample of an Inspect log, in one epoch."""

import re
from collections.abc import Mapping
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade
from monitor.domain.hashes import digest
from monitor.domain.reply import Reply, ReplyStatus, ToolCall
from monitor.domain.values import as_text
from monitor.transfer.readers.inspect_scores import grade_of
from monitor.transfer.readers.json_stream import Shape, keys
from monitor.transfer.readers.report import (
    Reported,
    Subject,
    amount,
    cached_reply,
    failed_reply,
    id_from,
    model_name,
    name_of,
    result_of,
    tokens,
    total,
)
from monitor.transfer.readers.settings import steady

Json = dict[str, Any]

MESSAGE = keys("role", "content", "source", "tool_calls", "tool_call_id", "function")
SAMPLE: Mapping[str, Shape] = {
    **keys("id", "epoch", "choices", "target", "model_usage", "working_time", "started_at"),
    "input": MESSAGE,
    "messages": MESSAGE,
    "metadata": keys("category", "subject", "topic"),
    "output": {"model": True, "choices": {"message": MESSAGE, "stop_reason": True}},
    "scores": {"*": keys("value", "explanation", "reason")},
    "error": keys("message"),
    "limit": keys("type"),
    "events": {
        **keys(
            "event", "type", "name", "origin", "model", "cache", "error", "pending", "working_time"
        ),
        "output": keys("model", "usage", "time"),
        "sample": keys("metadata", "files", "setup", "sandbox"),  # before a solver changed them
    },
}
STATUSES: dict[str | None, ReplyStatus] = {
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
REQUEST = re.compile(r"(?s)\\nRequest:\\n.*\\n\\n")  # in an error, with the request's headers
CACHE_ADVICE = "run Inspect without --cache, and without `cache=True` in the task"


def reported_sample(sample: Json, about: Json, subject: Subject, fields: set[str]) -> Reported:
    """`fields` are those of the metadata that a template puts into the prompt."""
    task, scorers = name_of(about["task"]), about.get("scorers") or []
    turns = [_turn(message) for message in sample.get("messages") or ()]
    first: Json = next((one["sample"] for one in sample.get("events") or () if "sample" in one), {})
    named = {key: one for key, one in (first.get("metadata") or {}).items() if key in fields}
    case = _case(sample, task, turns, named)
    solving, judging, has_reached_scorers = _calls(sample.get("events") or [])
    own = [call for call in solving if call.get("model") == about.get("model")] or solving
    reply = _reply(sample, own, about.get("model"))
    if solving:
        reply.cost_usd = _cost_of_calls(solving)
    # Choices may come in another order each time, so they are stored with the result.
    shown = turns if sample.get("choices") else turns[len(case.messages) :]
    ends_with_reply = bool(shown) and shown[-1]["role"] == "assistant"
    before = shown[:-1] if ends_with_reply else shown
    reply.transcript = tuple(turn for turn in before if turn["role"] != "system")

    given, grade = sample.get("scores") or {}, CaseGrade(None)
    if any(call.get("cache") == "read" for call in own):
        reply = cached_reply(CACHE_ADVICE)
    elif error := sample.get("error"):
        last = (judging or solving or [{}])[-1]
        message = as_text(last.get("error")) or REQUEST.sub("", as_text(error.get("message")))
        if has_reached_scorers and len(given) < len(scorers) and not _has_failed(own):
            grade = CaseGrade(None, message)
        elif solving and not _has_failed(own) and not _has_failed(solving):
            grade = CaseGrade(None, f"the solver '{_last_solver(sample)}' failed: {message}")
        else:
            reply = replace(failed_reply(message), cost_usd=reply.cost_usd)
    else:
        grade = grade_of(given, scorers)
    judges = [model_name(call["output"].get("model")) for call in judging if not call.get("error")]
    grade = replace(
        grade,
        judge_model=min(filter(None, judges), default=None),
        judge_cost_usd=_cost_of_calls(judging),
    )
    own_id = _own_id(sample)
    # The last is for questions that differ only in a date or a folder.
    contents = steady_hash(case.messages), steady_hash(first), digest([named, _asked(sample)])
    position = sample["id"] if isinstance(sample["id"], int) else 0
    return Reported(
        subject,
        result_of(case, reply, grade),
        case,
        order=(position, case.id, int(sample.get("epoch") or 1)),
        distinctions=(own_id,) if own_id else contents,
        group=task,
        details=[sample.get("started_at")],
    )


def cost_of(usage_by_model: Json | None) -> float | None:
    return total(amount(usage.get("total_cost")) for usage in (usage_by_model or {}).values())


def wording_of(sample: Json) -> tuple[list[str], list[str]] | None:
    """The system prompt that the solvers added, and the words that they put around the question.

    None if the sample may have failed before its prompt was complete.
    """
    messages = sample.get("messages") or []
    opening = messages[: _opening_length(sample)] if messages else []
    added = (one for one in opening if one["role"] == "system" and one.get("source") != "input")
    system = [_text(one.get("content")) for one in added]
    around = [_text(one.get("content")) for one in opening if one["role"] != "system"]
    if sample.get("choices"):  # which may be shuffled
        around = []
    for turn in _asked(sample):
        around = [text.replace(turn["content"], "", 1) for text in around]
    around = list(filter(None, around))
    if sample.get("error") and not ((system or around) and _calls(sample.get("events") or [])[0]):
        return None
    return system, around


def steady_hash(value: Any) -> str:
    return digest(_steadied(value))


def _steadied(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted(([steady(key), _steadied(one)] for key, one in value.items()), key=digest)
    if isinstance(value, list | tuple):
        return [_steadied(one) for one in value]
    return steady(value) if isinstance(value, str) else value


def _own_id(sample: Json) -> str | None:
    """Inspect numbers the samples that have no id."""
    return None if str(sample["id"]).isdecimal() else name_of(sample["id"])


def _asked(sample: Json) -> list[Json]:
    given = sample["input"]
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [_turn(message) for message in messages]


def _case(sample: Json, task: str | None, turns: list[Json], named: Json) -> Case:
    asked, choices = _asked(sample), [as_text(one) for one in sample.get("choices") or ()]
    target = sample.get("target") or []
    targets = [as_text(one) for one in (target if isinstance(target, list) else [target])]
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    letters = re.sub(r"[\s,]", "", "".join(targets))
    if letters and by_letter.keys() >= set(letters):
        targets = [by_letter[letter] for letter in letters]
    # A system turn often states today's date, which makes no new question.
    question = [
        [turn["role"], steady(turn["content"]) if turn["role"] == "system" else turn["content"]]
        for turn in asked
    ]
    if named:
        question.append(["metadata", steady_hash(named)])
    case_hash = digest(["inspect", task, question, sorted(choices), sorted(targets)])
    last_words = next((one["content"] for one in reversed(asked) if one["role"] == "user"), "")
    metadata = sample.get("metadata") or {}
    opening = turns[: _opening_length(sample)] if turns else asked
    if choices:
        opening = [
            *(one for one in opening if one["role"] == "system" and one not in asked),
            *asked,
        ]
    return Case(
        id=_own_id(sample) or id_from(last_words, case_hash),
        hash=case_hash,
        messages=tuple(opening),
        expected=targets[0] if len(targets) == 1 else targets or None,
        category=name_of(metadata.get("category", metadata.get("subject", metadata.get("topic")))),
    )


def _opening_length(sample: Json) -> int:
    """How many turns were there before the model first spoke."""
    for at, message in enumerate(sample["messages"]):
        if message["role"] == "assistant" and message.get("source") != "input":
            return at
    return len(sample["messages"])


def _calls(events: list[Json]) -> tuple[list[Json], list[Json], bool]:
    """The solver's calls of models, the scorers' calls, and whether the final scoring began."""
    solving: list[Json] = []
    judging: list[Json] = []
    is_scoring = False
    for event in events:
        # Older logs have steps in place of spans, and no origin.
        if (event.get("event"), event.get("type")) in (
            ("span_begin", "scorers"),
            ("step", "scorer"),
        ):
            is_scoring = True
        elif event.get("event") == "model":
            event["output"] = event.get("output") or {}
            (judging if is_scoring or event.get("origin") == "scorer" else solving).append(event)
    return solving, judging, is_scoring


def _has_failed(calls: list[Json]) -> bool:
    return bool(calls and (calls[-1].get("error") or calls[-1].get("pending")))


def _last_solver(sample: Json) -> str:
    names = [one.get("name") for one in sample["events"] if one.get("type") == "solver"]
    return name_of(names[-1] if names else None) or "solver"


def _cost_of_calls(calls: list[Json]) -> float | None:
    paid = (call["output"].get("usage") or {} for call in calls if call.get("cache") != "read")
    return total(amount(usage.get("total_cost")) for usage in paid)


def _reply(sample: Json, calls: list[Json], model: Any) -> Reply:
    output = sample.get("output") or {}
    choice = (output.get("choices") or [{}])[0]
    message, stop = choice.get("message") or {}, name_of(choice.get("stop_reason"))
    answered = [call for call in calls if not call.get("error")]
    usages = [call["output"].get("usage") or {} for call in answered]
    seconds = total(amount(one["output"].get("time", one.get("working_time"))) for one in answered)
    if not calls:
        usages = [(sample.get("model_usage") or {}).get(model) or {}]
        seconds = amount(sample.get("working_time"))

    def used(name: str) -> int | None:
        return tokens(*(usage.get(name) for usage in usages))

    read, written = used("input_tokens_cache_read"), used("input_tokens_cache_write")
    sent = tokens(used("input_tokens"), read, written)
    if sent and sent > (used("total_tokens") or sent) - (used("output_tokens") or 0):
        sent = used("input_tokens")  # which already has the cached ones in older logs
    reply = Reply(
        text=_text(message.get("content")),
        reasoning=_reasoning(message.get("content")),
        tool_calls=tuple(ToolCall(**call) for call in _tool_calls(message)),
        status=STATUSES.get(stop, "ok"),
        finish_reason=stop,
        latency_ms=seconds and seconds * 1000,
        attempts=1 + len(calls) - len(answered),
        input_tokens=sent,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=used("output_tokens"),
        reasoning_tokens=used("reasoning_tokens"),
        cost_usd=total(amount(usage.get("total_cost")) for usage in usages),
        served_model=model_name(output.get("model") or model),
    )
    if limit := sample.get("limit"):
        reply.status, reply.finish_reason = "truncated", name_of(f"{limit.get('type')} limit")
    elif stop == "model_length" and not reply.output_tokens:
        error = "the prompt is longer than the model's context"
        return Reply(status="unsupported", error=error, error_summary=error)
    return reply


def _turn(message: Json) -> Json:
    turn: Json = {"role": as_text(message["role"]), "content": _text(message.get("content"))}
    if calls := _tool_calls(message):
        turn["tool_calls"] = [
            {"id": as_text(own.get("id")), "type": "function", "function": call}
            for own, call in zip(message["tool_calls"], calls, strict=True)
        ]
    if turn["role"] == "tool":
        turn["name"] = as_text(message.get("function")) or "a tool"
        turn["tool_call_id"] = as_text(message.get("tool_call_id"))
    return turn


def _tool_calls(message: Json) -> list[dict[str, str]]:
    return [
        {"name": as_text(call.get("function")), "arguments": as_text(call.get("arguments"))}
        for call in message.get("tool_calls") or ()
    ]


def _text(content: Any) -> str:
    """With a digest in place of each image or other attachment."""
    if not isinstance(content, list):
        return as_text(content)
    lines = []
    for part in content:
        if (kind := as_text(part.get("type"))) == "text":
            lines.append(as_text(part.get("text")))
        elif kind != "reasoning":
            lines.append(f"[{kind} {digest(part.get(kind, part), 8)}]")
    return "\n".join(lines)


def _reasoning(content: Any) -> str:
    thoughts = (
        [one for one in content if one.get("type") == "reasoning"]
        if isinstance(content, list)
        else []
    )
    return "\n".join(
        as_text(one.get("summary" if one.get("redacted") else "reasoning")) for one in thoughts
    )
