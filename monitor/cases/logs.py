"""Logs, batch files and fine-tuning files: the request is the case, and the reply its answer."""

from collections.abc import Collection, Sequence
from typing import Any

from monitor.cases.exchanges import (
    Turn,
    Unusable,
    calls_in,
    read_functions,
    read_reply,
    read_request,
    read_turns,
    text_of,
)
from monitor.cases.fields import Fields
from monitor.domain.values import is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.registry import BuiltGrader

REQUESTS = ("request", "request_body", "body", "params")  # the last two are of batch files
RESPONSES = ("response", "response_body")
CONVERSATIONS = ("conversations", "conversation")


def unwrap(fields: Fields, checks: Sequence[BuiltGrader], variables: Collection[str]) -> Fields:
    """The fields of the case in a logged exchange. Any other record comes back as it is."""
    inputs = fields.candidates("input")
    if not inputs and not fields.is_chosen("input"):
        return _from_log(fields, checks, variables)
    if len(inputs) == 1 and not fields.candidates("expected") and not fields.is_chosen("expected"):
        case = _from_conversation(fields, checks)
        is_flat_log = "response" in case.without_role() - {*variables}
        if (
            case is fields
            and is_flat_log
            and _need_expected(checks)
            and "expected" not in fields.values
        ):
            reply = read_reply(structure_in(fields.values["response"]))
            return _answered(fields.with_roles(["response"]), reply, checks)
        return case
    return fields


def _from_log(fields: Fields, checks: Sequence[BuiltGrader], variables: Collection[str]) -> Fields:
    response = next((key for key in RESPONSES if key in fields.values), None)
    for key in REQUESTS:
        if request := _request_in(fields.values.get(key), is_answered=response is not None):
            break
    else:
        for key in CONVERSATIONS:
            if isinstance(turns := structure_in(fields.values.get(key)), list):
                return unwrap(fields.with_roles([key], input=read_turns(turns)), checks, variables)
        return fields
    roles = {role: one for role, one in read_request(request).items() if fields.get(role) is None}
    if fields.get("id") is None:
        roles["id"] = fields.values.get("custom_id")
    # Times, token counts and the like say nothing of the case, so they stay out of its hash.
    case = fields.with_roles({key, "custom_id", response or key} - {*variables}, **roles)
    case.unhashed = case.unhashed | case.without_role()
    if case.candidates("expected") or fields.is_chosen("expected"):
        return case
    if response is None:
        case = _from_conversation(case, checks)
        if not case.candidates("expected") and _need_expected(checks):
            raise InputError(
                "the request has no reply to serve as its expected answer; add `expected` or "
                "`response`, or set a `grader` that needs none, such as `judge` or `refusal`"
            )
        return case
    return _answered(case, read_reply(structure_in(fields.values[response])), checks)


def _request_in(value: Any, is_answered: bool) -> dict[str, Any] | None:
    match structure_in(value):
        case {"body": body}:
            return _request_in(body, is_answered)
        case {"messages": _} | {"input": _} | {"prompt": str()} as request:
            return dict(request)
        case str(text) | ([{"role": _}, *_] as text) if is_answered and not is_empty(text):
            return {"input": text}
    return None


def _from_conversation(fields: Fields, checks: Sequence[BuiltGrader]) -> Fields:
    given = structure_in(fields.get("input"))
    if not isinstance(given, list) or not all(isinstance(turn, dict) for turn in given):
        return fields
    if not given or given[-1].get("role") != "assistant" or _is_prefill(given[-1], checks):
        return fields
    turns = read_turns(given)
    if len(turns) < 2:
        raise InputError("the messages hold only the assistant's turn, so there is nothing to ask")
    old = None if fields.candidates("tools") else fields.values.get("functions")
    tools = read_functions(old or fields.get("tools"))
    case = fields.with_roles(["functions"] if old else [], input=turns[:-1], tools=tools)
    return _answered(case, turns[-1:], checks)


def _is_prefill(turn: Turn, checks: Sequence[BuiltGrader]) -> bool:
    """Whether the turn starts the reply: the graders hold the answer, or it only opens JSON."""
    if all({"expected", "pattern"} & check.spec.keys() for check in checks):
        return True
    return not _need_expected(checks) and text_of(turn.get("content")).rstrip().endswith(("{", "["))


def _need_expected(checks: Sequence[BuiltGrader]) -> bool:
    return any(
        grader.needs_expected and not {"expected", "pattern"} & spec.keys()
        for grader, spec in checks
    )


def _answered(case: Fields, reply: list[Turn], checks: Sequence[BuiltGrader]) -> Fields:
    if calls := calls_in(reply):
        if case.get("tools") is None:
            raise Unusable("the reply calls a tool, and the request's tools were not logged")
        # The set's grader of text could pass no reply that is a call.
        is_for_text = all(check.spec["type"] != "tool_call" for check in checks)
        if case.get("grader") is None and is_for_text and _need_expected(checks):
            return case.with_roles(expected=calls, grader="tool_call")
        return case.with_roles(expected=calls)
    text = "\n".join(text_of(turn["content"]) for turn in reply)
    if is_empty(text) and _need_expected(checks):
        raise Unusable("the request failed or its reply is empty")
    if all(check.spec["type"] == "tool_call" for check in checks):
        return case.with_roles(expected=[])
    return case.with_roles(expected=text or None)
