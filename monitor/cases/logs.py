"""Logs, batch files and fine-tuning files: the request is the case, and the reply its answer."""

from collections.abc import Collection, Sequence
from typing import Any

from monitor.cases import exchanges
from monitor.cases.fields import Fields
from monitor.cases.left_out import NoModelCall, Unusable
from monitor.cases.truths import is_truth
from monitor.cases.turns import Turn, calls_in, read_turns, text_of
from monitor.config.templates import value_at
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.custom import Custom
from monitor.graders.registry import BuiltGrader

REQUESTS = ("request", "request_body", "full_request", "body", "params", "modelinput", "inputs")
RESPONSES = ("response", "response_body", "full_response", "modeloutput", "output", "outputs")
CONVERSATIONS = ("conversations", "conversation")
# Where a log that keeps the messages apart has the rest of the request.
SETTINGS = ("model_parameters", "modelparameters", "optional_params", "extra.invocation_params")


def unwrap(
    fields: Fields,
    checks: Sequence[BuiltGrader],
    variables: Collection[str],
    has_prompt: bool = False,
) -> Fields:
    """The fields of the case in a logged exchange. Any other record comes back as it is."""
    inputs = fields.candidates("input")
    if not inputs:
        if fields.chosen("expected") in RESPONSES and not fields.candidates("expected"):
            raise Unusable("the entry has neither an input nor an output")
        return fields if fields.is_chosen("input") else _from_log(fields, checks, variables)
    if len(inputs) > 1:
        return fields
    given = structure_in(fields.get("input"))
    is_entered = any(name.startswith(f"{inputs[0]}.") for name in variables)
    # A prompt shows an object as data, such as a conversation to rate, unless it is Bedrock's.
    is_shown = has_prompt and isinstance(given, dict) and "inputBodyJson" not in given
    if exchanges.is_request(given) and not is_entered and not is_shown:
        return _from_request(fields, given, inputs, checks, variables)
    if exchanges.is_turns(given):
        exchanges.check_recorded(given)
        fields = _with_settings(fields, variables)
    if fields.candidates("expected") or fields.is_chosen("expected"):
        return _with_named_reply(fields, checks)
    case = _from_conversation(fields, checks)
    response = _response_key(fields.without_role() - {*variables})
    has_blank_answer = bool(fields.values.keys() & {"expected", "target", "ideal"})
    if case is fields and response and use_expected(checks) and not has_blank_answer:
        return _answered_by(response, fields, checks)
    return case


def _response_key(keys: Collection[str]) -> str | None:
    # Beside Alpaca's `instruction`, `output` answers more than `input` asks.
    names = (key for key in RESPONSES if key != "output" or "instruction" not in keys)
    return next((key for key in names if key in keys), None)


def _from_log(fields: Fields, checks: Sequence[BuiltGrader], variables: Collection[str]) -> Fields:
    if fields.values.get("run_type", "llm") != "llm":  # LangSmith's
        raise NoModelCall
    is_answered = _response_key(fields.values) is not None
    for key in REQUESTS:
        if request := _request_in(fields.values.get(key), is_answered):
            if key == "inputs" and "run_type" not in fields.values:
                _check_only_a_request(request, fields.names[key])
            return _from_request(fields, request, [key], checks, variables)
    if exchanges.is_turns(structure_in(fields.values.get("contents"))):  # Gemini's, unwrapped
        request = {fields.names[key]: structure_in(value) for key, value in fields.values.items()}
        spent = [key for key in fields.values if fields.names[key] in exchanges.REQUEST_KEYS]
        return _from_request(fields.with_roles(spent), request, [], checks, variables)
    for key in CONVERSATIONS:
        if isinstance(turns := structure_in(fields.values.get(key)), list):
            return unwrap(fields.with_roles([key], input=read_turns(turns)), checks, variables)
    return fields


def _request_in(value: Any, is_answered: bool) -> dict[str, Any] | None:
    match structure_in(value):
        case {"body": body}:
            return _request_in(body, is_answered)
        case (
            {"messages": _} | {"contents": _} | {"input": _} | {"prompt": str() | dict()} as request
        ):
            return dict(request)
        case str(text) | ([{"role": _}, *_] as text) if is_answered and not is_empty(text):
            return {"input": text}
    return None


def _check_only_a_request(inputs: dict[str, Any], name: str) -> None:
    """LangSmith logs a chain's own arguments in the same place as a model's request."""
    filled = {key for key, value in inputs.items() if value}
    others = sorted(filled.difference(exchanges.REQUEST_KEYS, exchanges.QUESTION_KEYS))
    if others and "model" not in inputs:
        question = next(key for key in exchanges.QUESTION_KEYS if key in inputs)
        raise InputError(
            f"'{name}' holds '{others[0]}' beside the question; lay out its parts in a `prompt`, "
            f"or name the one to send, as in `fields: {{input: {name}.{question}}}`"
        )


def _from_request(
    fields: Fields,
    request: dict[str, Any],
    keys: Collection[str],
    checks: Sequence[BuiltGrader],
    variables: Collection[str],
) -> Fields:
    roles = {
        role: one
        for role, one in exchanges.read_request(_settings_in(fields) | request).items()
        if role == "input" or fields.get(role) is None
    }
    if fields.get("id") is None:
        roles["id"] = fields.values.get("custom_id")
    case = fields.with_roles({*keys, "custom_id"} - {*variables}, **roles)
    # Times, token counts and the like say nothing of the case, so they stay out of its hash.
    case.unhashed = case.unhashed | case.without_role()
    response = _response_key(case.values)
    if response and case.chosen("expected") == response:
        return _answered_by(response, case, checks)
    if case.candidates("expected") or case.is_chosen("expected"):
        spent = case.without_role().intersection([response]) - {*variables}
        return _with_named_reply(case.with_roles(spent), checks)
    if response:
        return _answered_by(response, case, checks, is_variable=response in variables)
    case = _from_conversation(case, checks)
    if not case.candidates("expected") and need_expected(checks):
        raise InputError(
            "the request has no reply to serve as its expected answer; add `expected` or "
            "`response`, or set a `grader` that needs none, such as `judge` or `refusal`"
        )
    return case


def _settings_in(fields: Fields) -> dict[str, Any]:
    for path in SETTINGS:
        try:
            settings = structure_in(value_at(fields.values, path))
        except LookupError:
            continue
        if isinstance(settings, dict):
            return settings
    return {}


def _with_settings(fields: Fields, variables: Collection[str]) -> Fields:
    """The tools and the schema of a log that has the messages as a field of their own."""
    settings = _settings_in(fields)
    if "response_format" in fields.without_role() - {*variables}:
        settings = settings | {"response_format": structure_in(fields.values["response_format"])}
    if settings.get("previous_response_id"):
        raise Unusable("the earlier turns are stored at the provider")
    exchanges.check_not_stored(settings)
    roles = exchanges.read_settings(settings)
    roles = {role: one for role, one in roles.items() if one and fields.get(role) is None}
    return fields.with_roles(**roles) if roles else fields


def _with_named_reply(fields: Fields, checks: Sequence[BuiltGrader]) -> Fields:
    """The field that holds the answer may hold a whole reply, of which the answer is a part."""
    key = fields.chosen("expected")
    is_named_so = key is not None and (key in RESPONSES or is_truth(key))
    if key and is_named_so and exchanges.is_reply(structure_in(fields.get("expected"))):
        return _answered_by(key, fields, checks)
    return fields


def with_message_read(fields: Fields, checks: Sequence[BuiltGrader]) -> Fields:
    """An expected answer may be written as the assistant's message."""
    if len(fields.candidates("expected")) == 1 and not take_structure(checks):
        match structure_in(fields.get("expected")):
            case ({"role": "assistant", "content": _} | [{"type": "text", "text": _}]) as message:
                return _answered(fields, exchanges.read_reply(message), checks)
    return fields


def take_structure(checks: Sequence[BuiltGrader]) -> bool:
    """Whether an object may be the expected answer itself, and not a wrapping of its text."""
    return any(grader.literal or isinstance(grader, Custom) for grader, _ in checks)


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
    tools = exchanges.read_functions(old or fields.get("tools"))
    case = fields.with_roles(["functions"] if old else [], input=turns[:-1], tools=tools)
    return _answered(case, exchanges.read_reply(turns[-1:]), checks)


def _is_prefill(turn: Turn, checks: Sequence[BuiltGrader]) -> bool:
    """Whether the turn starts the reply: the graders hold the answer, or it only opens JSON."""
    if all({"expected", "pattern"} & check.spec.keys() for check in checks):
        return True
    return not need_expected(checks) and text_of(turn.get("content")).rstrip().endswith(("{", "["))


def need_expected(checks: Sequence[BuiltGrader]) -> bool:
    return any(
        grader.needs_expected and not {"expected", "pattern"} & spec.keys()
        for grader, spec in checks
    )


def use_expected(checks: Sequence[BuiltGrader]) -> bool:
    """Also those that load without one, and cannot run without."""
    return need_expected(checks) or any(
        grader.needs_reference and grader.expected is None for grader, _ in checks
    )


def _answered_by(
    key: str, fields: Fields, checks: Sequence[BuiltGrader], is_variable: bool = False
) -> Fields:
    exchanges.check_whole(fields.values)
    given = fields.values[key]
    response = structure_in(given)
    # Text in JSON, like any program's output, may be what was said and no wrapping of it.
    if (isinstance(given, str) or key == "output") and exchanges.is_data(response):
        if fields.chosen("expected") != key:
            name = fields.names[key]
            raise InputError(
                f"'{name}' is not in the shape of any chat API; expect all of it with "
                f"`fields: {{expected: {name}}}`, or one of its parts ({', '.join(response):.100}) "
                f"with `{name}.PART`"
            )
        response = as_text(given)
    reply = exchanges.read_reply(response)
    return _answered(fields.with_roles([] if is_variable else [key]), reply, checks)


def _answered(case: Fields, reply: list[Turn], checks: Sequence[BuiltGrader]) -> Fields:
    if calls := calls_in(reply):
        if case.get("tools") is None:
            raise Unusable("the reply calls a tool, and the request's tools were not logged")
        # The set's grader of text could pass no reply that is a call.
        is_for_text = all(check.spec["type"] != "tool_call" for check in checks)
        if case.get("grader") is None and is_for_text and use_expected(checks):
            return case.with_roles(expected=calls, grader="tool_call")
        return case.with_roles(expected=calls)
    text = "\n".join(text_of(turn["content"]) for turn in reply)
    if is_empty(text) and need_expected(checks):
        raise Unusable("the request failed or its reply is empty")
    if all(check.spec["type"] == "tool_call" for check in checks):
        return case.with_roles(expected=[])
    return case.with_roles(expected=text or None)
