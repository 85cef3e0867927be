"""What applications really send back: streams, other charsets, and failures with status 200."""

import json
import sys

import pytest

from tests.endpoints import test_applications as applications
from tests.fakes import events

SSE = {"content-type": "text/event-stream"}
PIECES = events({"delta": "The capital is Pa"}, {"delta": "ris."}, "[DONE]")
ANSWER = "The capital is Paris."
KEY = "sk-live-ABCDEF1234567890abcdef"
PAGE = b"\n<!DOCTYPE html><html><style>p{}</style><title>Sign in</title></html>"


@pytest.fixture
def ask(server):
    def call(*parts, headers=SSE, **reply):
        server.script = [(200, headers, *parts)]
        settings = {"api": "http", "url": server.url, "body": {"q": "{{input}}"}}
        return applications.ask(**settings, reply=reply, retries=0, timeout=20)

    return call


def run(output, code=0, **reply):
    program = f"import sys; sys.stdout.write({output!r}); sys.exit({code})"
    return applications.ask(api="command", command=[sys.executable, "-c", program], reply=reply)


def lines(*documents):
    return "".join(json.dumps(one) + "\n" for one in documents)


@pytest.mark.parametrize("headers", [SSE, {}, {"content-type": "application/json"}])
@pytest.mark.parametrize(
    "body",
    [
        PIECES,
        b"\xef\xbb\xbf: hello\r\n\r\n" + PIECES.replace(b"\n", b"\r\n"),
        PIECES.replace(b"data: ", b"event: token\ndata:").replace(b"\n", b"\r"),
        events({"status": "thinking"}, {"delta": None}, {"delta": ANSWER}, {"error": None}),
        lines({"delta": "The capital is Pa"}, {"tool": 1}, {"delta": "ris."}).encode(),
        events({"type": "reasoning-delta", "delta": "Lyon?"}) + PIECES,
        b'{"delta": "The capital is"}\n {"delta": " Pa"}\n{"delta": "ris."}',
        json.dumps({"delta": ANSWER}).encode(),
    ],
)
def test_a_stream_gives_the_same_answer_however_it_is_written(ask, headers, body):
    assert ask(body, headers=headers, delta="delta").text == ANSWER


@pytest.mark.parametrize(
    ("body", "delta"),
    [
        (
            events({"t": "a", "d": "Pa"}, {"t": "b", "d": "x"}, {"t": "a", "d": "ris"}),
            "t == 'a' && d",
        ),
        (events({"all": [{"d": "Pa"}]}, {"all": [{"d": "ris"}]}), "all[].d"),
        (events([{"d": "Pa"}, {}], [{"d": "ris"}, {}]), "[0].d"),
        (b'message:\ndata:{"d":"Pa"}\n\nmessage:\ndata:{"d":"ris"}\n\n', "d"),
    ],
)
def test_a_delta_may_filter_project_and_index(ask, body, delta):
    assert ask(body, delta=delta).text == "Paris"


def test_a_default_in_a_path_does_not_hide_an_earlier_events_value(ask):
    body = events({"delta": "Paris"}, {"used": 5}, {"done": True})
    assert ask(body, delta="delta", output_tokens="used || `1`").output_tokens == 5
    assert ask(PIECES, delta="delta", output_tokens="used || `1`").output_tokens == 1


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        (events({"piece": KEY[:9]}, {"piece": KEY[9:]}), {"delta": "piece"}),
        *((f"<html>{'x' * at} {KEY}".encode(), {}) for at in (185, 265)),
    ],
)
def test_no_part_of_a_key_that_is_echoed_is_kept(project, body, reply):
    project.endpoint.clear()
    project.endpoint |= {"api": "http", "url": project.server.url, "api_key": KEY, "retries": 0}
    project.endpoint |= {"body": {"q": "{{input}}"}, "reply": reply}
    project.write_cases([1])
    project.save()
    project.server.answer = lambda _: (200, SSE, body)
    project.cli("run", "m")
    shown = project.cli("show", 1, "--json").out
    assert "c1" in shown
    assert KEY[:9] not in shown and KEY[9:] not in shown


def test_a_stream_is_timed_and_other_paths_take_the_last_event_that_has_them(ask):
    first = events({"release": "old", "sources": ["a.md"]}, {"out": {"piece": ""}})
    rest = events({"out": {"piece": "rich"}, "release": "v2"}, {"used": 5}, "[DONE]")
    start = 'data: {"out": {"piece": "Zü"}}\n\n'.encode()
    parts = first, 0.2, start[:27], 0.01, start[27:], 0.2, rest, 60  # it stays open after [DONE]
    reply = ask(*parts, delta="out.piece", model="release", output_tokens="used")
    assert (reply.text, reply.served_model, reply.output_tokens) == ("Zürich", "v2", 5)
    assert 200 <= reply.ttft_ms < reply.latency_ms
    assert reply.document["sources"] == ["a.md"]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (events("The capital", " is Pa", "ris.", "[DONE]"), ANSWER),
        (events("It is", " 4", "2", "true", "{}", '"'), 'It is 42true{}"'),
        (b"data: a\ndata: b\n\nevent: ping\ndata: 1\n\nevent: done\ndata: ok\n\n", "a\nb"),
        (b'event: metadata\ndata: {"run": 1}\n\ndata: "Pa"\n\ndata: "ris"\n\n', "Paris"),
        (events("Paris", {"tokens": 1}), "Paris"),
        (events("[1, 2]"), "[1, 2]"),
        (b'event: status\ndata: {"error": "a tool timed out"}\n\n' + events("Pa", "ris"), "Paris"),
        (b"event: token\ndata: Pa\n\nevent: token\ndata: ris\n\ndata: done\n\n", "Paris"),
        (b"event: session\ndata: abc\n\nevent: message\ndata: Pa\n\ndata: ris\n\n", "Paris"),
        (b'f:{"messageId":"1"}\n0:"Pa"\n0:"ris"\nd:{"finishReason":"stop"}\n', "Paris"),
    ],
)
def test_events_of_plain_text_need_no_delta(ask, body, text):
    assert ask(body).text == text


@pytest.mark.parametrize(
    ("body", "reply", "cause"),
    [
        (PIECES, {}, 'events like {"delta": "The capital is Pa"}; set reply.delta'),
        (events({"delta": "Paris"}, "done"), {}, "set reply.delta"),
        (PIECES, {"delta": "piece"}, "'piece' matches nothing in a reply like {delta: text}"),
        (PIECES[:50], {"delta": "delta"}, "in the middle of an event"),
        (events({"delta": "Pa"}, '{ "delta": "r', {"delta": "s"}), {"delta": "delta"}, "middle"),
        (b": ping\n\n", {}, "no event"),
        (b"", {}, "no event"),
        (events("Rate limit exceeded"), {"text": "answer"}, "plain text and not JSON"),
        (events({"a": "It is"}, {"a": " Paris"}), {"text": "a"}, "set reply.delta"),
        (b"event: a\ndata: 1\n\nevent: b\ndata: 2\n\n", {}, "a stream of events like 1"),
        (b'0:"Pa"\n3:"An error occurred."\n', {}, "An error occurred."),
        (events("Pa") + b"event: error\n\n", {}, "no reason"),
        (events("Pa", "[ERROR] timed out"), {}, "timed out"),
        (events("It", " is", {"type": "error", "message": "busy"}), {}, "busy"),
        (events({"d": "Pa"}, {"event": "error", "message": "busy"}), {"delta": "d"}, "busy"),
        (events({"d": "a", "e": "busy"}, {"e": False}), {"delta": "d", "error": "e"}, "busy"),
        (b'{"d": "", "error": "busy"}', {"text": "d", "error": "error.message"}, "busy"),
        (b'{"data": {"a": ""}, "errors": [{"message": "busy"}]}', {"text": "data.a"}, "busy"),
        (b'{"error": "busy", "code": 503}', {}, "busy"),
        (b'<meta http-equiv="refresh"><title>Sign in</title>', {}, "web page: Sign in"),
        (events("Pa") + b"event: error\ndata: overloaded\n\n", {}, "overloaded"),
        (events({"delta": "Pa"}, {"error": "busy"}, {"done": 1}), {"delta": "delta"}, "busy"),
        (events({"delta": "a"}, {"e": {"m": "busy"}}), {"delta": "delta", "error": "e.m"}, "busy"),
        (b'{"answer": "Try later", "success": false}', {"text": "answer"}, "Try later"),
        (b'{"answer": "Try later", "bad": true}', {"text": "answer", "error": "bad"}, "Try later"),
        (b'{"error": {"message": "busy"}}', {}, "busy"),
        (b'{"error": "busy"}', {"text": "answer", "cost_usd": "cost"}, "busy"),
    ],
)
def test_what_is_no_answer_is_an_error_that_says_why(ask, body, reply, cause):
    failed = ask(body, **reply)
    assert failed.status == "error"
    assert cause in failed.error


@pytest.mark.parametrize("flag", [None, False, "", [], {}, {"code": 0, "message": ""}])
@pytest.mark.parametrize("path", [{}, {"error": "error"}])
def test_an_empty_flag_is_no_error(ask, flag, path):
    body = json.dumps({"answer": "Paris", "error": flag}).encode()
    assert ask(body, headers={}, text="answer", **path).text == "Paris"


def test_an_answer_may_look_like_a_failure(ask):
    verdict = '{"status": "error", "error": "off by one"}'
    assert ask(verdict.encode(), headers={}).text == verdict
    assert ask(verdict.encode(), headers={}, text="status", error="failed").text == "error"
    assert ask(b"data: 5 rows\n\nAll new.", headers={}).text == "data: 5 rows\n\nAll new."
    assert ask(b'1:"one"\n2:"two"', headers={"content-type": "text/plain"}).status == "ok"
    assert ask(events({"a": "Searching... "}, {"a": "Paris"}), text="a").text == "Paris"
    assert run('Like this:\n{"error": "not found"}').status == "ok"
    assert ask(b"<b>Paris</b>", headers={"content-type": "text/html"}).text == "<b>Paris</b>"
    assert ask(PAGE, headers={"content-type": "text/plain"}).status == "ok"
    assert run(lines({"a": 1}, {"a": 2})).text == '{"a": 1}\n{"a": 2}'


@pytest.mark.parametrize("headers", [{"content-type": "text/html; charset=utf-8"}, {}])
def test_a_web_page_is_an_error(ask, headers):
    assert ask(PAGE, headers=headers).error.startswith("the reply is a web page: Sign in;")


@pytest.mark.parametrize("charset", ["ISO-8859-1", '"windows-1252"', "utf-16", "UTF-8"])
def test_a_declared_charset_is_read(ask, charset):
    headers = {"content-type": f"text/plain; charset={charset}"}
    assert ask("Zürich".encode(charset.strip('"')), headers=headers).text == "Zürich"


@pytest.mark.parametrize("declared", ["text/plain", "text/plain; charset=hex"])
def test_bytes_in_no_known_charset_are_an_error(ask, declared):
    failed = ask("Zürich".encode("latin-1"), headers={"content-type": declared})
    assert "name its charset" in failed.error


def test_a_programs_colours_and_lines_of_json_are_read():
    assert run("\x1b[1;32mw0\x1b[0m\x1b]0;title\x07\n").text == "w0"
    assert run("thinking\r\x1b[2KParis\r\r\nis it\r\n").text.split() == ["Paris", "is", "it"]
    assert run('Starting\n{\n "all": [\n  {"result": "a step"}\n', text="result").status == "error"
    steps = lines({"type": "error"}, {"result": "Paris", "first": 80}, {"cost": 0.5})
    reply = run("Starting\n" + steps, text="result", ttft_ms="first")
    assert (reply.text, reply.ttft_ms) == ("Paris", 80)


def test_a_programs_failure_is_an_error_in_its_own_words():
    flagged = json.dumps({"is_error": True, "result": "API Error: too many requests"})
    assert "error: API Error: too many requests" in run(flagged, text="result").error
    assert "too many requests" in run(lines({"step": 1}) + flagged).error
    assert "quota" in run(lines({"why": "quota"}, {"done": True}), error="why").error
    assert run("Usage limit reached\n", code=1).error.endswith("code 1: Usage limit reached")


class Bot:
    """It answers with all that it has heard in the session."""

    def __init__(self, project):
        self.heard, self.fails = {}, lambda body: False
        project.server.answer = self.answer
        project.endpoint.clear()
        project.endpoint |= {"api": "http", "url": project.server.url}
        project.endpoint["body"] = {"message": "{{input}}", "chat": "{{session}}"}
        project.endpoint["reply"] = {"delta": "piece", "cost_usd": "cost"}
        turns = [("system", "Be brief."), ("user", "a"), ("assistant", "scripted"), ("user", "b")]
        messages = [{"role": role, "content": text} for role, text in turns]
        self.cases = [
            {"id": "long", "messages": messages, "expected": "a b"},
            {"id": "short", "input": "c", "expected": "c"},
        ]
        self.project = project
        self.save()

    def save(self, **monitor):
        (self.project.folder / "cases.jsonl").write_text(lines(*self.cases))
        self.project.save(**monitor)

    def answer(self, body):
        if "messages" in body:
            return 200, {}, b'{"choices": [{"message": {"content": "VERDICT: PASS"}}]}'
        heard = self.heard.setdefault(body.get("chat"), [])
        heard.append(body["message"])
        if self.fails(body):
            return 503, {}, b""
        return 200, SSE, events({"piece": " ".join(heard)}, {"cost": 0.01})


def test_each_attempt_plays_the_whole_conversation_in_a_new_session(project):
    bot, failures = Bot(project), iter([True])
    bot.fails = lambda body: body["message"] == "b" and next(failures, False)
    project.run()
    run = project.run()
    assert sorted(bot.heard.values()) == [["a", "b"]] * 3 + [["c"]] * 2
    assert (run["accuracy"], run["cost_usd"]) == (1, pytest.approx(0.03))
    assert run["ttft_p50_ms"] > 0
    assert "user   a\n  says   a\n  user   b\n  reply  a b" in project.cli("case", "m", "long").out
    assert '"message": "a"' in project.json("repro", run["id"], "long")["command"]
    page = project.serve().http.get("/cases?monitor=m&case=long").text
    assert "3 turns before this reply" in page


def test_a_judge_reads_the_conversation_that_took_place(project):
    project.config["endpoints"]["judge"] = {"base_url": project.server.url, "model": "judge"}
    Bot(project).save(
        evalset={"cases": "cases.jsonl", "grader": {"type": "judge", "endpoint": "judge"}}
    )
    project.run()
    asked = (one["body"]["messages"] for one in project.server.requests if "model" in one["body"])
    longest = max((json.loads(one[1]["content"])["conversation"] for one in asked), key=len)
    assert [turn["content"] for turn in longest] == ["Be brief.", "a", "a", "b"]


def test_a_cases_own_session_is_kept(project):
    bot = Bot(project)
    bot.cases[0]["session"], bot.cases[1]["session"] = "", "mine"
    bot.save()
    project.run()
    assert bot.heard["mine"] == ["c"]
    assert "" not in bot.heard


def test_a_case_whose_earlier_turns_would_not_be_sent_is_refused(project):
    bot = Bot(project)
    project.endpoint["body"] = {"message": "{{input}}"}
    bot.cases[0]["messages"][-1]["content"] = "Was that a scripted reply?"
    bot.save()
    refused = project.cli("run", "m")
    assert (refused.code, project.server.requests) == (2, [])
    assert "'long' cannot be sent to 'main': it has earlier turns" in refused.err
    project.endpoint["body"] = {"message": "{{conversation}}"}
    bot.save()
    assert project.run()["graded"] == 2
