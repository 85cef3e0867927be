"""Questions of the Berkeley Function Calling Leaderboard, with their tools under `function`."""

from typing import Any

from monitor.cases.fields import Fields
from monitor.cases.left_out import Unusable
from monitor.domain.values import as_text, structure_in
from monitor.errors import InputError
from monitor.graders.registry import RULES

# It names types as Python, Java and JavaScript do. No API takes those.
TYPES = {
    "object": ("object", "dict", "hashmap", "hashtable"),
    "array": ("array", "tuple", "list", "arraylist", "queue", "stack"),
    "number": ("number", "float", "double"),
    "integer": ("integer", "int", "long", "short", "byte", "bigint"),
    "string": ("string", "str", "char"),
    "boolean": ("boolean", "bool"),
}
JSON_TYPE = {name: kind for kind, names in TYPES.items() for name in names}


def translate(fields: Fields, has_grader: bool, needs_expected: bool) -> Fields:
    """Any other record comes back as it is."""
    if len(fields.candidates("input")) != 1:
        return fields
    match structure_in(fields.get("input")):
        case [[{"role": _}, *_] as turns]:
            fields = fields.with_roles(input=turns)
            has_no_function = structure_in(fields.values.get("function")) == []
            if has_no_function and needs_expected and not fields.candidates("expected"):
                raise Unusable("the question offers no function, so no reply could call one")
        case [[{"role": _}, *_], *_]:
            raise InputError(
                "the question has several rounds, as in BFCL's multi-turn sets; "
                "a case is one list of messages"
            )
    given = structure_in(fields.values.get("function"))
    functions = given if isinstance(given, list) else [given]
    if fields.candidates("tools") or not functions or not all(map(_is_function, functions)):
        return fields
    tools = [
        one | {"name": _name(one["name"]), "parameters": json_schema(one["parameters"])}
        for one in functions
    ]
    fields = fields.with_roles(["function"], tools=tools)
    if not fields.candidates("expected"):
        if (truth := structure_in(fields.values.get("ground_truth"))) is not None:
            fields = fields.with_roles(["ground_truth"], expected=_calls(truth))
        elif "irrelevance" in as_text(fields.get("id")):
            fields = fields.with_roles(expected=[])
        elif not has_grader:
            raise InputError(
                "the case has no expected calls, since BFCL keeps them in another file; "
                "add them as `expected`, a list of {name, arguments}"
            )
    return fields if has_grader else fields.with_roles(grader={"type": "tool_call", RULES: "BFCL"})


def _is_function(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("name"), str) and "parameters" in value


def _name(name: str) -> str:
    return name.replace(".", "_")  # APIs refuse a dot in a tool's name


def json_schema(schema: Any) -> Any:
    """With JSON Schema's names for the types, which Gemini writes in capitals."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "optional"}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = JSON_TYPE.get(kind.lower())
        if schema["type"] is None:  # "any"
            del schema["type"]
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: json_schema(one) for name, one in properties.items()}
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    return schema


def _calls(truth: Any) -> list[dict[str, Any]]:
    if not isinstance(truth, list) or not all(isinstance(call, dict) for call in truth):
        raise InputError("ground_truth should be a list of {function: {argument: [value]}}")
    return [
        {"name": _name(name), "arguments": _only_values(arguments)}
        for call in truth
        for name, arguments in call.items()
    ]


def _only_values(accepted: Any) -> Any:
    """BFCL lists the accepted values of each key. To check fewer would pass wrong calls."""
    if isinstance(accepted, list):
        return list(map(_only_values, accepted))
    if not isinstance(accepted, dict):
        return accepted
    for name, values in accepted.items():
        if not isinstance(values, list) or len(values) != 1:
            raise InputError(
                f"ground_truth accepts several values for '{name}', and `tool_call` compares with "
                "one; write the calls as `expected`, a list of {name, arguments}"
            )
    return {name: _only_values(value) for name, (value,) in accepted.items() if value != ""}
