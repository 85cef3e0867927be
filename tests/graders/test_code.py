"""The `code` grader on replies as models write them, and on sets as they are published."""

import pytest

from monitor.cases.load import load_evalset
from monitor.errors import InputError
from tests.grade import grade_all, load_cases
from tests.shared import SHARED, needs_shared

TESTS = "assert double(2) == 4\nassert double(0) == 0"
DOUBLE = "def double(x):\n    y = 2 * x\n\n    return y\n"
PROBLEM = {
    "task_id": "Own/0",
    "prompt": 'import math\n\ndef half(x):\n    return x / 2\n\ndef low(x):\n    """Half."""\n',
    "entry_point": "low",
    "test": "def check(candidate):\n    assert candidate(5) == 2\n",
}


@pytest.mark.parametrize(
    "reply",
    [
        f"Here:\n```python\n{DOUBLE}```\nDone.".replace("\n", "\r\n"),
        "1. Write:\n   ```python\n   def double(x):\n       return 2 * x\n   ```\n2. Run it.",
        "- ```py\n  def double(x):\n      return 2 * x\n  ```",
        f"~~~ python title=a.py\n{DOUBLE}~~~",
        f"Sure, here's the code:\n\nimport math\n{DOUBLE}\nThat doubles it.",
        f"Python\n{DOUBLE}Done",
        "```\nimport math\n```\nThen:\n```\ndef double(x): return math.floor(2 * x)\n```",
        f"{DOUBLE}print(double(int(input())))",
        "```\ny = x + x\n```\n```\ndef double(x): return int(2 * x)\n```\n```\nint = 3\n```",
        f"import sys, unittest\n{DOUBLE}n = int(input())\nunittest.main()\nsys.exit(0)",
        f"```\n{DOUBLE}```\n```\nimport pytest\ndef test_it(): assert double(1) == 2\n```",
        f"For\n```\ndef double(x):\n```\nwrite\n```\n{DOUBLE}```\n```\nfrom a import double\n```",
        "```\nZERO = 0\n```\n```\nfrom __future__ import annotations\n"
        "def double(x: Number): return 2 * x + ZERO\n```",
    ],
)
def test_code_is_found_however_it_is_set_out(grade, reply):
    assert grade("code", reply, TESTS).correct is True
    assert grade("code", reply.replace("2 * x", "3 * x"), TESTS).correct is False


@pytest.mark.parametrize(
    "body",
    [
        "from fractions import Fraction; return Fraction(2) * x",
        "import collections; return collections.OrderedDict(a=2 * x)['a']",
        "import sys; return min(sys.maxsize, 2**40 * x) // 2**39",
        "import time; time.sleep(10**6); return 2 * x",
        "print('x' * 10**7); return 2 * x",
        "import sys; sys.stdout.reconfigure(); sys.stdin.buffer.read(); return 2 * x",
        "import time; return time.ctime() and time.asctime() and 2 * x",
        "import asyncio; return asyncio.run(asyncio.sleep(3600, 2 * x))",
        "return int(f'{f'{2 * x}'}')",  # newer than the Python that runs driftbell
        "return 2 * x\nif __name__ == '__main__':\n    input()",
        "return 2 * x\nassert double(1) == 3",
        "return HANDLERS['twice'](x)\nHANDLERS = {}\n"
        "def register(f): HANDLERS[f.__name__] = f\n@register\ndef twice(x): return 2 * x",
        "queue = [x]\n    def work():\n        while queue: yield queue.pop()\n    total = 0\n"
        "    for n in work():\n        if n: total += 2; queue.append(n - 1)\n    return total",
        "return deep(900) and 2 * x\nimport functools\n"
        "@functools.cache\ndef deep(n): return n == 0 or deep(n - 1)",
    ],
)
def test_correct_python_passes(grade, body):
    result = grade("code", f"def double(x):\n    {body}", TESTS)
    assert result.correct is True, result.reason


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return x", "AssertionError: assert double(2) == 4"),
        ("return x.twice()", "AttributeError"),
        ("return (", "SyntaxError"),
        ("import numpy", "ModuleNotFoundError"),
        ("return input()", "EOFError"),
        ("raise ValueError('\\ud800')", "ValueError"),
        ("while True: print(x)", "did not finish"),
        ("import time\n    while True: time.sleep(1)", "did not finish"),
        ("try:\n        while True: pass\n    finally: return 2 * x", "did not finish"),
        ("return len('a' * 10**8)", "MemoryError"),
        ("return double(x)", "RecursionError"),
        (
            "import sys, functools; sys.setrecursionlimit(10**6); functools.cache(double)(x)",
            "RecursionError",
        ),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "stopped"),
        ("import os; os.listdir('/')", "stopped"),
        ("import socket; socket.socket()", "stopped"),
        ("import os; os.environ['PATH']", "KeyError"),
        ("pass\nimport builtins; builtins.exec = builtins.compile = print", "AssertionError"),
        ("pass\nimport guest; guest.describe = lambda *_: ''", "AssertionError"),
    ],
)
def test_a_program_that_goes_wrong_fails_with_the_reason(grade, body, reason):
    limited = {"type": "code", "seconds": 0.01, "memory_mb": 8}
    result = grade(limited, f"def double(x):\n    {body}", TESTS)
    assert result.correct is False
    assert reason in result.reason


def test_the_last_version_counts_even_if_it_is_named_like_a_test_or_cut_off(grade):
    right, wrong = (f"```\ndef test_even(x): return x % 2 == {rest}\n```\n" for rest in "01")
    cut_off = "```\ndef test_even(x):\n    return (x"
    replies = (wrong + right, right + wrong, right + cut_off)
    grades = [grade("code", reply, "assert test_even(2)").correct for reply in replies]
    assert grades == [True, False, False]


def test_code_cannot_write_a_file(grade, tmp_path):
    target = tmp_path / "written"
    result = grade("code", f"open({str(target)!r}, 'w').write('x')", "assert True")
    assert "no files" in result.reason
    assert not target.exists()


def test_chance_and_the_clock_are_the_same_each_time(grade):
    program = (
        "import datetime, random, uuid\nrandom.seed()\n"
        "raise Exception(datetime.datetime.now().isoformat(), random.random(), uuid.uuid4().hex,"
        " hash('a'), random.Random().random())"
    )
    first, second = (grade("code", program, "assert True").reason for _ in range(2))
    assert first == second
    assert "2025-01-01T00:00" in first


def test_no_clock_cuts_a_program_short(grade, monkeypatch):
    monkeypatch.setattr("monitor.graders.grading.GRADER_SECONDS", 0)
    assert grade("code", DOUBLE, TESTS).correct is True


@needs_shared
@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize(
    ("file", "field", "size"),
    [
        ("humaneval/HumanEval.jsonl.gz", "canonical_solution", 164),
        ("mbpp/test.jsonl.gz", "code", 500),
    ],
)
def test_every_published_reference_solution_passes(file, field, size):
    evalset = load_evalset(file, SHARED / "data")
    grades = grade_all(evalset, lambda case: case.fields[field])
    assert [one.reason for one in grades] == ["passes the tests"] * size


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("    return math.floor(half(x))", True),
        ("y = half(x)\n    return int(y)", True),
        ("```python\ny = half(x)\nreturn int(y)\n```", True),
        ("Here:\n```python\ndef low(x):\n    return math.floor(half(x))\n```", True),
        ("    return half(x)", False),
        ("42", False),
        ("def other(x):\n    yield 2", False),
        ("def check(candidate): pass", False),
    ],
)
def test_the_shape_of_humaneval_needs_no_config(tmp_path, reply, right):
    evalset = load_cases(tmp_path, PROBLEM)
    assert evalset.cases[0].id == "Own/0"
    assert grade_all(evalset, lambda _: reply)[0].correct is right


@pytest.mark.parametrize(
    "shape",
    [
        {"text": "Halve it.", "test_setup_code": "import math"},
        {"prompt": "Halve it.", "test_imports": ["import math"]},
    ],
)
def test_the_shape_of_mbpp_needs_no_config(tmp_path, shape):
    test = "assert math.isclose(half(1), 0.5)"
    evalset = load_cases(tmp_path, {"code": "secret", "test_list": [test], **shape})
    sent = evalset.cases[0].messages[0]["content"]
    assert sent == f"Halve it.\nYour Python code should pass these tests:\n{test}"
    assert grade_all(evalset, lambda _: "def half(x): return x / 2")[0].correct is True
    assert grade_all(evalset, lambda _: "def half(x): return x")[0].correct is False


@pytest.mark.parametrize("tests", [PROBLEM["test"], "def a(): assert f()\ndef b(): a()\nx = 1"])
def test_tests_that_never_run_are_refused(grade, tests):
    with pytest.raises(InputError, match="never run"):
        grade("code", "42", tests)
