"""Tool loops from the case file to the page, and what is stored of prompts and replies."""

import base64
import json
import random

import pytest

from monitor.asking.tool_loop import Tools, why_unfinished
from monitor.domain.case import Case
from monitor.domain.reply import Reply, ToolCall
from monitor.domain.result import NOT_STORED, Result
from monitor.endpoints.redaction import MASK, Redactor
from monitor.graders.grounding import UngroundedUrls
from monitor.regrading.new_grades import has_reply
from monitor.store import results
from monitor.store.migrate import open_database
from tests.fakes import chunk, events
from tests.web.in_process import client_of

KEY = "sk-0123456789abcdef"
USAGE = {"usage": {"prompt_tokens": 100, "completion_tokens": 10}}
STEP_USD = 0.002


def calls(*made, finish="tool_calls", **delta):
    """Without ids, as some servers send them."""
    written = [
        {"index": at, "function": {"name": name, "arguments": arguments}}
        for at, (name, arguments) in enumerate(made)
    ]
    return 200, {}, events(chunk(tool_calls=written, **delta), chunk(finish) | USAGE, "[DONE]")


def says(text):
    return 200, {}, events(chunk(content=text), chunk("stop") | USAGE, "[DONE]")


FIND = calls(("find", '{"name": "Ada"}'))


def prepare(project, *script, blind=0, **case):
    tools = {"find": {"order": "<b>A-7</b>"}, "track": "in Zürich"}
    case = {"id": "c", "input": "Where is it?", "expected": "Zürich", "tool_results": tools} | case
    (project.folder / "cases.jsonl").write_text(json.dumps(case))
    project.save(evalset={"cases": "cases.jsonl", "blind": blind})
    project.server.script = list(script)


def result_of(project, *script, **case):
    prepare(project, *script, **case)
    project.cli("run", "m")
    return project.json("show", 1)["results"][0]


def page(project):
    with client_of(project, token=None) as client:
        response = client.get("/runs/1")
    assert response.status_code == 200
    return response.text


def test_calls_are_answered_and_the_steps_add_up_and_are_shown(project, server):
    both = calls(("track", "{}"), ("find", "{}"), content="One moment.", reasoning="Try both.")
    result = result_of(project, FIND, both, says("Zürich"))

    sent = server.requests[-1]["body"]["messages"]
    roles = ["user", "assistant", "tool", "assistant", "tool", "tool"]
    assert [turn["role"] for turn in sent] == roles
    answers = [turn for turn in sent if turn["role"] == "tool"]
    order = '{"order": "<b>A-7</b>"}'
    assert [turn["content"] for turn in answers] == [order, "in Zürich", order]
    ids = [call["id"] for turn in sent for call in turn.get("tool_calls", ())]
    assert [turn["tool_call_id"] for turn in answers] == ids
    assert len(set(ids)) == 3

    assert (result["correct"], result["attempts"]) == (True, 1)
    assert (result["input_tokens"], result["output_tokens"]) == (300, 30)
    assert result["cost_usd"] == pytest.approx(3 * STEP_USD)
    assert [turn["role"] for turn in result["transcript"]] == roles[1:]
    assert result["transcript"][2]["reasoning"] == "Try both."
    html = page(project)
    assert "&lt;b&gt;A-7" in html
    assert "<b>A-7" not in html
    for shown in html, *(project.cli(*one).out for one in (("show", 1), ("case", "m", "c"))):
        assert shown.index("Ada") < shown.index("One moment.") < shown.index("in Zürich")
    assert "in Zürich" in project.cli("show", 1, "--csv").out


def test_a_call_to_a_tool_with_no_result_is_the_final_reply(project):
    tools = [{"name": name} for name in ("find", "track", "refund")]
    case = {"tools": tools, "grader": "tool_call", "expected": "refund"}
    result = result_of(project, FIND, calls(("refund", "{}")), **case)
    assert (result["correct"], len(result["transcript"])) == (True, 2)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (FIND, "still calling find when max_steps was reached"),
        (calls(("find", '{"name": ')), "the arguments for find are not a JSON object"),
        (calls(("find", "{}"), finish="length"), "the reply was truncated in a tool call"),
    ],
)
def test_a_loop_that_gives_no_answer_is_the_models_failure(project, server, last, reason):
    passes_silence = {"type": "contains", "negate": True}
    result = result_of(project, FIND, last, max_steps=2, grader=passes_silence)
    assert (result["correct"], len(server.requests)) == (False, 2)
    assert result["reason"] == f"no final answer after 2 steps: {reason}"


def test_a_failed_step_is_an_error_that_keeps_what_came_before(project):
    result = result_of(project, FIND, (500, {}, b'{"error": {"message": "it broke"}}'))
    assert (result["status"], result["correct"], result["latency_ms"]) == ("error", None, None)
    assert "it broke" in result["reason"]
    assert (len(result["transcript"]), result["cost_usd"]) == (2, pytest.approx(STEP_USD))


def test_a_budget_stops_a_loop_between_its_steps(project, server):
    project.endpoint["budget"] = {"daily_usd": 1.5 * STEP_USD}
    result = result_of(project, *[FIND] * 8)
    assert (result["status"], len(server.requests), len(result["transcript"])) == ("error", 2, 4)
    assert "budget" in result["reason"]


def test_a_transcript_is_masked_held_back_and_dropped(on_both, database_url):
    on_both.endpoint["api_key"] = KEY
    leak = calls(("find", json.dumps({"name": f"Ada {KEY}"})), content=KEY, reasoning=KEY)
    assert result_of(on_both, leak, says("Zürich"), blind=1)["transcript"] is None
    assert "Ada" not in on_both.cli("show", 1).out + page(on_both)
    revealed = on_both.cli("show", 1, "--reveal", "--json").out
    assert (KEY in revealed, revealed.count(MASK)) == (False, 3)

    database = open_database(database_url, "write")
    with database.write() as connection:
        (stored,) = results.of_run(connection, "1")
        assert len(stored.reply.transcript) == 2
        stored.repeat, stored.document = 1, {"sources": ["a.md"]}
        results.add(connection, "1", [stored])
        assert results.of_run(connection, "1")[1].reply.document == {"sources": ["a.md"]}
        results.drop_replies(connection, "1")
        dropped = results.of_run(connection, "1")[1]
    database.close()
    assert (dropped.transcript, dropped.document, dropped.correct) == (None, None, True)


def test_results_depend_on_arguments_and_on_earlier_calls():
    entries = [
        {"arguments": {"id": 1}, "results": ["busy", {"ok": True}]},
        {"arguments": {"id": 2}, "result": None},
    ]
    given = {"get": {"by_arguments": entries, "otherwise": "?"}, "put": {"by_arguments": entries}}
    case = Case("c", tool_results=given)
    tools = Tools(case)
    asked = ({"id": 2}, {"id": 1, "more": 0}, {"id": "1"}, {"id": 1.0}, {"id": 1}, {"id": True})
    answers = [tools.answer(ToolCall("get", json.dumps(one))) for one in asked]
    assert answers == ["null", "busy", "?", '{"ok": true}', '{"ok": true}', "?"]
    assert Tools(case).answer(ToolCall("get", '{"id": 1}')) == "busy"
    assert why_unfinished(case, Reply(tool_calls=(ToolCall("put", '{"id": 3}'),))) is None


def test_a_link_that_a_tool_gave_is_not_invented():
    def grade(role):
        turns = ({"role": role, "content": "See https://example.com/a7"},)
        reply = Reply("It is at https://example.com/a7", transcript=turns)
        return UngroundedUrls().grade(Case("c"), reply).correct

    assert (grade("tool"), grade("assistant")) == (True, False)


@pytest.mark.parametrize(
    ("document", "stored"),
    [
        ({"a": [1, None]}, {"a": [1, None]}),
        ({KEY: [f"is {KEY}", 123456789012]}, {MASK: [f"is {MASK}", MASK]}),
        (["x" * 200_000], NOT_STORED),
        (json.loads("[" * 300 + "]" * 300), NOT_STORED),
    ],
    ids=["plain", "secret", "long", "deep"],
)
def test_a_document_is_graded_again_only_if_it_is_stored_as_it_came(document, stored):
    result = Result.of(Case("c", blind=True), 0, 0, Reply("yes", document=document), None)
    result.mask(Redactor([KEY, "123456789012"]).answer)
    assert (result.document, has_reply(result)) == (stored, stored == document)
    assert result.as_shown().document is None


def test_an_image_is_sent_whole_but_stored_and_shown_as_a_placeholder(project, server):
    encoded = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    turn = {"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}
    case = {"id": "c", "messages": [turn], "expected": "noise"}
    (project.folder / "cases.jsonl").write_text(json.dumps(case))
    server.script = [says("noise")]
    project.run()
    assert encoded in json.dumps(server.requests[0]["body"])
    printed = project.cli("case", "m", "c").out, project.cli("show", 1, "--json").out
    for shown in page(project), *printed:
        assert "[image/png, 30,000 bytes" in shown
        assert encoded[:40] not in shown
    files = [file for file in project.folder.rglob("*.db*") if file.is_file()]
    assert files
    assert not any(encoded[:40].encode() in file.read_bytes() for file in files)
