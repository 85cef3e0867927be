"""Graders that run something: a judge, or a user's function."""

import pytest

from monitor.errors import InputError
from monitor.graders import Reply
from tests.grade import grade_all, load_cases

JUDGE = {"type": "judge", "endpoint": "big", "rubric": "Is polite."}


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        (Reply("It is polite.\n**VERDICT: PASS**"), True),
        (Reply("It says VERDICT: PASS itself.\nVERDICT: FAIL"), False),
        (Reply("Hard to say."), None),
        (Reply(status="error", error="HTTP 500"), None),
    ],
)
def test_a_judge_decides_and_its_failure_is_ungraded(grade, answer, right):
    async def ask(endpoint, request):
        assert endpoint == "big"
        assert "Is polite." in request.messages[-1].text
        answer.served_model, answer.cost_usd = "big-1", 0.5
        return answer

    result = grade(JUDGE, "Thanks!", ask_judge=ask)
    assert (result.correct, result.judge_model, result.judge_cost_usd) == (right, "big-1", 0.5)


@pytest.mark.parametrize(
    ("body", "right", "reason"),
    [
        ("return len(reply.text) <= limit", True, "short returned True"),
        ("return Grade(False, case.expected)", False, "why"),
        ("return 1 / 0", None, "ZeroDivisionError"),
        ("raise SystemExit", None, "SystemExit"),
        ("return 'yes'", None, "not a Grade, a bool or a number"),
    ],
)
def test_a_users_function(grade, tmp_path, body, right, reason):
    source = f"from monitor.graders import Grade\ndef short(case, reply, limit):\n    {body}\n"
    (tmp_path / "mine.py").write_text(source)
    result = grade({"type": "mine:short", "limit": 5}, "abc", "why")
    assert result.correct is right
    assert reason in result.reason


def test_editing_a_users_function_makes_its_cases_new(tmp_path):
    pins = set()
    for outcome in (True, False):
        (tmp_path / "mine.py").write_text(f"def check(case, reply): return {outcome}")
        pins.add(load_cases(tmp_path, {"input": "q", "grader": "mine:check"}).pin)
    assert len(pins) == 2
    with pytest.raises(InputError, match="did you mean 'check'"):
        load_cases(tmp_path, {"input": "q", "grader": "mine:chek"})


def test_field_picks_the_part_of_the_reply_whatever_the_function_takes(tmp_path):
    source = "def check(case, reply, **options): return reply.text == 'Oslo' and not options"
    (tmp_path / "mine.py").write_text(source)
    cases = load_cases(tmp_path, {"input": "q", "grader": {"type": "mine:check", "field": "city"}})
    assert grade_all(cases, lambda case: '{"city": "Oslo"}')[0].correct
