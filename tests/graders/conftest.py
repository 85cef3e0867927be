import pytest

from tests.grade import grade_all, load_cases


@pytest.fixture
def grade(tmp_path):
    def grade_one(grader, reply, expected=None, ask_judge=None, **fields):
        case = {"input": "A question.", "grader": grader, "expected": expected, **fields}
        return grade_all(load_cases(tmp_path, case), lambda _: reply, ask_judge)[0]

    return grade_one
