import pytest

from monitor.errors import InputError

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = [{"name": "look", "parameters": SCHEMA}, {"name": "wait"}]
TABLE = 'name,count\n"Ash, Ltd",2\nElm,1.5'


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"a": 1}\n```',
        '<think>try {x}</think>{"a":1}',
        'try {x}</think>{"a":1}',
        'As [1] says: {"a": 1.0}. Done.',
    ],
)
def test_json_is_found_unless_strict_format_is_the_test(grade, reply):
    assert grade("json", reply, {"a": 1}).correct
    assert grade({"type": "json", "strict": True}, reply, {"a": 1}).correct is False


@pytest.mark.parametrize(
    ("reply", "expected", "reason"),
    [
        ('{"b": 1}', {"total": 1}, 'missing key "total"'),
        ('{"a": true}', {"a": 1}, "expected 1 in a, got true"),
        ('{"a": 1, "b": 2}', {"a": 1}, 'unexpected key "b"'),
        ('{"a": [1, {"b": 3}]}', {"a": [1, {"b": 2}]}, "in a[1].b"),
        ("1", [1, 2], "expected [1, 2]"),
        ('{"outer": {"a": 1}, ', {"a": 1}, "not valid JSON"),
        ('{"a": NaN}', None, "not valid JSON"),
        pytest.param("[" * 100_000, None, "not valid JSON", id="deep"),
    ],
)
def test_json_says_what_is_wrong(grade, reply, expected, reason):
    result = grade("json", reply, expected)
    assert result.correct is False
    assert reason in result.reason


def test_json_schema(grade):
    grader = {"type": "json", "schema": SCHEMA}
    assert grade(grader, '{"a": 5}').correct
    assert "not of type 'integer' at $.a" in grade(grader, '{"a": "5"}').reason


def test_a_remote_reference_is_refused_before_any_call(grade):
    with pytest.raises(InputError, match=r"does not fetch the \$ref"):
        grade({"type": "json", "schema": {"$ref": "http://127.0.0.1/schema"}}, "{}")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ('Here:\n```csv\nName, Count\n"Ash, Ltd",2.0\nElm,1.50\n```', "as asked"),
        ("name,count\nAsh, Ltd,2\nElm,1.5", "row 2 does not have as many cells"),
        ('name,count\nElm,1.5\n"Ash, Ltd",2', "wrong order"),
        ('name,count\n"Ash, Ltd",3\nElm,1.5', "missing the row"),
        ("", "no rows"),
    ],
)
def test_table(grade, reply, reason):
    result = grade("table", reply, TABLE)
    assert reason in result.reason
    assert result.correct is (reason == "as asked")


def calls(*made):
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in made]}


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        (calls(("look", {"a": 1})), {"name": "look", "arguments": {"a": 1}}, True),
        (calls(("look", {"a": 2})), {"name": "look", "arguments": {"a": 1}}, False),
        (calls(("look", {"a": "1"})), "look", False),
        (calls(("wait", {}), ("look", {"a": 1})), ["look", "wait"], True),
        (calls(("look", {"a": 1})), ["look", "wait"], False),
        (calls(("wait", {})), [], False),
        ("No need.", [], True),
    ],
)
def test_tool_calls(grade, reply, expected, right):
    assert grade("tool_call", reply, expected, tools=TOOLS).correct is right
