"""Answering a model's tool calls from its case's `tool_results`, until it gives an answer."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from monitor.domain.case import Case
from monitor.domain.message import Message, Text, ToolResult, ToolUse
from monitor.domain.reply import Reply, ToolCall
from monitor.domain.request import Request
from monitor.domain.values import structure_in
from monitor.endpoints.call_ids import with_call_ids
from monitor.formats import count, shorten
from monitor.graders.json_values import difference, parse_json

Ask = Callable[[Request], Awaitable[Reply | None]]

# A total of these is unknown if a step's share is. The details are left out where they are 0.
TOTALS = ("input_tokens", "output_tokens", "cost_usd", "latency_ms")
DETAILS = ("cached_tokens", "cache_write_tokens", "reasoning_tokens")


class Tools:
    """A case's tools for one conversation, since a result may depend on earlier calls."""

    def __init__(self, case: Case) -> None:
        self._values = case.tool_results
        self._calls: Counter[tuple[str, int]] = Counter()

    def has_results(self, calls: Sequence[ToolCall]) -> bool:
        return bool(calls) and all(self._results(call)[1] for call in calls)

    def answer(self, call: ToolCall) -> str:
        entry, results = self._results(call)
        value = results[min(self._calls[call.name, entry], len(results) - 1)]
        self._calls[call.name, entry] += 1
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, default=str)  # YAML has dates

    def _results(self, call: ToolCall) -> tuple[int, Sequence[Any]]:
        """Which entry of `by_arguments` answers, and its successive results. There may be none."""
        if call.name not in self._values:
            return -1, ()
        value = self._values[call.name]
        if not (isinstance(value, Mapping) and "by_arguments" in value):
            return -1, [value]
        given = _arguments(call)
        for at, entry in enumerate(value["by_arguments"]):
            if not difference(structure_in(entry.get("arguments") or {}), given, extra_keys=True):
                return at, entry.get("results") or [entry.get("result")]
        return -1, [value["otherwise"]] if "otherwise" in value else ()


async def converse(case: Case, request: Request, ask: Ask) -> Reply | None:
    """The last reply, with the transcript and the totals of all steps. None if `ask` gives none."""
    if not case.tool_results:
        return await ask(request)
    tools, steps, transcript = Tools(case), list[Reply](), list[dict[str, Any]]()
    while reply := await ask(request):
        steps.append(reply)
        is_waiting = tools.has_results(reply.tool_calls) and not _obstacle(reply)
        if not is_waiting or len(steps) >= case.max_steps:
            return replace(_summed(steps), transcript=tuple(transcript))
        turn = with_call_ids(_turn(reply), len(steps))
        answers = [
            Message("tool", (ToolResult(use.id, (Text(tools.answer(call)),), use.name),))
            for use, call in zip(turn.calls, reply.tool_calls, strict=True)
        ]
        request = replace(request, messages=(*request.messages, turn, *answers))
        transcript += [_written(turn, reply), *(answer.as_chat() for answer in answers)]
    return None


def why_unfinished(case: Case, reply: Reply) -> str | None:
    """Why a last reply is no answer: it still waits for results that the case has."""
    if not case.tool_results or not Tools(case).has_results(reply.tool_calls):
        return None
    steps = 1 + sum(turn["role"] == "assistant" for turn in reply.transcript)
    names = shorten(", ".join(dict.fromkeys(call.name for call in reply.tool_calls)), 100)
    cause = _obstacle(reply) or f"still calling {names} when max_steps was reached"
    return f"no final answer after {count(steps, 'step')}: {cause}"


def _obstacle(reply: Reply) -> str | None:
    """APIs reject a broken call that is handed back, which would pass for the endpoint's fault."""
    if reply.status != "ok":
        return f"the reply was {reply.status} in a tool call"
    broken = [call.name for call in reply.tool_calls if _arguments(call) is None]
    return f"the arguments for {broken[0]} are not a JSON object" if broken else None


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = parse_json(call.arguments)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _turn(reply: Reply) -> Message:
    calls = (ToolUse("", call.name, call.arguments) for call in reply.tool_calls)
    return reply.turn or Message("assistant", tuple(calls))


def _written(turn: Message, reply: Reply) -> dict[str, Any]:
    """A model's turn for the transcript, without its signatures, which tell a reader nothing."""
    calls = [
        ToolUse(use.id, call.name, call.arguments).as_chat()
        for use, call in zip(turn.calls, reply.tool_calls, strict=True)
    ]
    written = {"role": "assistant", "content": reply.text or None, "tool_calls": calls}
    if reply.reasoning:
        written["reasoning"] = reply.reasoning
    return written


def _summed(steps: Sequence[Reply]) -> Reply:
    *earlier, last = steps
    if not earlier:
        return last
    whole, has_failed = replace(last), last.status in ("error", "unsupported")
    for name in (*TOTALS, *DETAILS):
        values = [getattr(step, name) for step in steps]
        known = [value for value in values if value is not None]
        # The steps before a failure were paid for all the same.
        is_needed = name in TOTALS and None in (values[:-1] if has_failed else values)
        setattr(whole, name, sum(known) if known and not is_needed else None)
    if last.latency_ms is None:
        whole.latency_ms = None  # of failures, only a timeout has one
    if last.first_answer_ms is not None:
        whole.first_answer_ms = last.first_answer_ms + sum(one.latency_ms or 0 for one in earlier)
    if not has_failed:
        rates = [step.tokens_per_second for step in steps if step.tokens_per_second]
        whole.ttft_ms, whole.tokens_per_second = steps[0].ttft_ms, fmean(rates) if rates else None
    whole.price = last.price or earlier[-1].price
    whole.spent_usd = sum(step.spent_usd for step in steps)
    # More than one attempt means that something was retried, however many steps there were.
    whole.attempts = last.attempts and 1 + sum(step.attempts - 1 for step in steps)
    return whole
