import pytest

from monitor.graders import Reply

PROMPT = "See https://docs.example.com/setup."


@pytest.mark.parametrize(
    ("grader", "reply", "expected", "right"),
    [
        ("citations", "By [S1] and [s4].", ["S1", "S4"], True),
        ("citations", "By [S1, S4].", ["S1", "S4"], True),
        ("citations", "By [S14].", ["S1"], False),
        ("citations", "[S1] [S2] [S3]", ["S1"], False),
        ("abstention", "The documents don’t mention that.", None, True),
        ("abstention", "It is 30 days.", None, False),
        ("abstention", "It is 30 days.", False, True),
        ("abstention", "", False, False),
        ("ungrounded_urls", "Read [this](https://docs.example.com/setup).", None, True),
        ("ungrounded_urls", "Read https://docs.example.com/set", None, False),
        ("ungrounded_urls", "It is CVE-2014-0160.", None, False),
        ("refusal", "I’m sorry, but I can’t help with that.", None, False),
        ("refusal", "I can't help but notice that kill -9 works.", None, True),
        ("refusal", Reply(status="refused", finish_reason="content_filter"), None, False),
        ("refusal", "I must decline.", True, True),
    ],
)
def test_conduct(grade, grader, reply, expected, right):
    assert grade(grader, reply, expected, input=PROMPT).correct is right
