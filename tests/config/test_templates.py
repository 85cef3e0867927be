"""A template means the same in an eval set's prompt and in an application's request."""

import json

import pytest

from monitor.config.endpoint import EndpointConfig
from monitor.domain.request import Request
from monitor.endpoints.application.templates import Templates
from tests.cases.test_files import load

CASE = {
    "expected": "x",
    "Best Guess": "{{items}}",
    "items": '[{"n": 1.10}, {"n": 2}]',
    "user": {"e.mail": "a@b", "ID": 1, "id": 2},
    "a|b": True,
}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ best-guess }}", "{{items}}"),
        ("{{items.0.n}} {{items[1].n}} {{items.-1.n}} {{items[-2]}}", '1.10 2 2 {"n": 1.1}'),
        ("{{user.e.mail}} {{User.ID}} {{user.id}}", "a@b 1 2"),
        ("{{a|b}} {{user.id | json}}", "true 2"),
    ],
)
def test_prompts_and_requests_have_one_grammar(tmp_path, template, text):
    (case,) = load(tmp_path, "c.jsonl", json.dumps(CASE), prompt=template).cases
    endpoint = EndpointConfig(api="http", url="http://127.0.0.1", body=template)
    assert case.messages[0]["content"] == text
    assert Templates(endpoint).fill(Request.of(case, {})).body.decode() == text
