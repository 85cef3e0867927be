import json
from itertools import count

import pytest

from monitor.domain.case import Case
from monitor.planning.request_kinds import kinds_of

SAY = {"role": "user", "content": "Say 1"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
SHOW = {"role": "user", "content": [PICTURE, {"type": "text", "text": "Say 1"}]}
TOOL = {"name": "add", "description": "Adds.", "parameters": {"type": "object"}}
FIELDS = {
    "tools": {"input": "Say 1", "tools": [TOOL]},
    "schema": {"input": "Say 1", "response_schema": {"type": "object"}},
    "multi-turn": {"messages": [SAY, {"role": "assistant", "content": "1"}, SAY]},
}
SENT = {
    "tools": lambda body: "tools" in body,
    "schema": lambda body: "response_format" in body,
    "multi-turn": lambda body: len(body["messages"]) > 1,
}


def reject(project, server, is_rejected):
    rare = [
        {"id": f"{kind}{n}", "expected": 1 + n, **fields}
        for kind, fields in FIELDS.items()
        for n in range(2)
    ]
    with (project.folder / "cases.jsonl").open("a") as file:
        file.writelines(f"\n{json.dumps(case)}" for case in rare)
    answer, refusal = server.answer, (400, {}, b'{"error": {"message": "not on this model"}}')
    server.answer = lambda body: refusal if is_rejected(body) else answer(body)


@pytest.mark.parametrize("kind", FIELDS)
def test_check_fails_and_names_a_kind_that_is_rejected(project, server, kind):
    reject(project, server, SENT[kind])
    finished = project.cli("check")
    assert finished.code == 3
    assert f"failed for {kind} (2 cases): HTTP 400: not on this model" in finished.err


def test_one_rejected_case_does_not_condemn_its_kind(project, server):
    order = count()
    reject(project, server, lambda body: "tools" in body and next(order) == 0)
    kinds = project.json("check")["monitors"][0]["kinds"]
    tried = {one["kind"]: one["tried"] for one in kinds}
    assert tried == {"plain": 3, "tools": 2, "schema": 1, "multi-turn": 1}


def test_images_and_tool_loops_are_kinds_of_their_own():
    case = Case("c", (SHOW,), tools=(TOOL,), tool_results={"add": 2})
    assert kinds_of(case) == ("image", "tool loop")


def test_a_run_gets_through_a_spell_of_refusals(project, server):
    project.endpoint["retries"] = 3
    project.save()
    server.status = lambda _: 429 if 4 < len(server.requests) <= 12 else 200
    server.script = [(429, {}, b"{}")] * 2
    assert project.run()["graded"] == 40
    assert 40 < len(server.requests) < 80
