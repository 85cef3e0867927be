"""What a notice says of an edit, and the difference that its page shows."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import delete

from monitor.asking.plan import Planner
from monitor.cli.opening import database_of
from monitor.config.load import load_config
from monitor.config.shown_settings import shown_settings
from monitor.history.differences import excerpts_of, pieces_of
from monitor.running.setup_settings import settings_of
from monitor.store import tables
from tests.own_evals import use
from tests.web.in_process import client_of

SYSTEM = "You answer for a shop. " * 5 + "Say <b>only</b> the number, and %s explain it."
RESULT_FILES = Path(__file__).parents[1] / "transfer/result_files"


def test_an_edit_is_told_and_shown_without_secrets(project, server):
    def edit(word, **params):
        project.save(evalset={"cases": "cases.jsonl", "system": SYSTEM % word}, params=params)

    project.write_cases(range(16))
    project.config["public_url"] = "http://localhost"
    edit("never", temperature=0, api_key="first-hush", route="sk-hush1")
    project.run(3)
    edit("never", temperature=0.7, api_key="second-hush", route="sk-hush2")
    project.run()
    (notice,) = server.alerts
    assert notice["title"] == "m: api_key, route and temperature changed"
    for line in ("Look: http://localhost/runs/4/edit", "Edited: temperature 0 -> 0.7"):
        assert line in notice["message"].splitlines()
    shown = project.cli("show", 4, "--failed").out
    assert "temperature: [-0-]{+0.7+}" in shown

    server.wrong = range(10)
    edit("always", temperature=0.7, api_key="second-hush", route="sk-hush2")
    project.run(code=1)
    alert = server.alerts[-1]
    assert alert["title"].endswith("after the system prompt changed")
    assert 'and never explain it." -> "…' in alert["message"]
    assert "[-never-]{+always+}" in project.cli("incidents", 1).out
    with client_of(project, token=None) as client:
        harmless, harmful = (client.get(path).text for path in ("/runs/4/edit", "/incidents/1"))
        assert "It may be a secret" in harmless and "hush" not in harmless + shown + str(
            server.alerts
        )
        with client.site.context.database.write() as connection:
            connection.execute(delete(tables.setups))  # as an older release leaves it
        for page in (harmful, client.get("/incidents/1").text):
            assert "<del>never</del><ins>always</ins>" in page and "<b>only" not in page
        assert 'href="/runs/4/edit"' in client.get("/runs/4").text
        assert "Nothing is known" in client.get("/runs/3/edit").text


def test_edited_cases_are_named_and_those_that_have_become_blind_stay_hidden(project, server):
    def write(word, **fields):
        cases = ({"id": f"c{n}", "input": f"{word} {n}", "expected": n} | fields for n in range(8))
        (project.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))

    write("Say")
    project.run(3)
    write("Whisper", grader="contains")
    project.run()
    message = server.alerts[0]["message"]
    assert "Edited 8 cases: c0, c1, c2, and 5 more." in message and "Whisper" not in message
    assert "the question, the grader (exact -> contains)" in message
    assert "question, in case c0: [-Say-]{+Whisper+} 0" in project.cli("show", 4).out
    project.save(evalset={"cases": "cases.jsonl", "blind": 1.0})
    project.run()
    hidden = project.cli("show", 4).out
    assert "Edited 8 cases" in hidden and "Whisper" not in hidden and "Say" not in hidden


@pytest.mark.parametrize(
    ("name", "old", "new", "told"),
    [
        ("capitals-backwards.json", "Be brief.", "Be kind.", 'system_message.template "Be brief."'),
        ("promptfoo.json", '"raw": "', '"raw": "Be kind. ', "Edited: the prompt "),
    ],
)
def test_an_edit_of_a_harness_is_told(project, server, name, old, new, told):
    use(project, push=True)
    text = (RESULT_FILES / name).read_text()
    for version in (text, text.replace(old, new)):
        (project.folder / name).write_text(version)
        project.cli("push", "m", name)
    message = server.alerts_of("info")[0]["message"]
    assert told in message and "Be kind." in message


@pytest.mark.parametrize(
    "settings",
    [
        {"command": ["env", "--tenant=${WORD}", "--token", "hush", "-p", "${WORD}", "--terse"]},
        {"command": ["env", "Authorization: Bearer hush", "postgres://bot:hush@db/x", "--terse"]},
        {"body": {"q": "{{input}} terse", "auth": {"pass": "hush"}, "cookie": "sid=hush"}},
        {"body": {"q": "{{input}} terse", "code": "hush7Xq2", "pin": 918273645012}},
        {"body": '{"q": "{{input}}", "pin": ${PIN}}', "params": {"style": "terse"}},
        {"body": "q={{input}}&tenant=${WORD}+x", "params": {"style": "terse", "x": "${WORD}"}},
        {"body": {"q": "{{input}} terse", "system": "${file:prompt.txt} Use ${WORD}."}},
        {"body": {"q": "{{input}} terse", "system": "Use sk-hush-0123456789.", "password": 9182}},
        {"body": {"q": "{{input}} terse", "urlTemplate": "a://hush", "sk-hush": "a"}},
    ],
)
def test_what_is_stored_of_an_application_holds_no_key(project, monkeypatch, settings):
    monkeypatch.setenv("WORD", "hush")
    monkeypatch.setenv("PIN", "9182")
    (project.folder / "prompt.txt").write_text("Be kind.")
    address = {"api": "http", "url": "http://127.0.0.1:1/hush"}
    kind = {"api": "command"} if "command" in settings else address
    project.config["endpoints"]["main"] = kind | settings
    project.save()
    stored = json.dumps(settings_of(Planner().plan(load_config(), "m")))
    assert "terse" in stored and "hush" not in stored and "9182" not in stored


def test_ordinary_settings_are_shown():
    models = ["claude-sonnet-4-20250514", "qwen3-32b", "Llama-3.1-8B-Instruct", "Mixtral-8x7b"]
    settings = {
        "params": {"provider": {"only": ["DeepInfra", "OpenAI"]}, "max_tokens": 50, "top_p": 0.9},
        "reply": {"text": "data.outputText", "input_tokens": "usage.in"},
        "design-qa": {"models": models, "prompt": "Cite https://example.com/a, as the author."},
    }
    assert shown_settings(settings, lambda _: False) == settings


def test_params_of_an_older_release_are_not_quoted(project, server, monkeypatch):
    project.write_cases(range(4))
    project.save(params={"user": "${WORD}"})
    monkeypatch.setenv("WORD", "old-hush")
    project.run()
    with closing(database_of(None, "write")) as database, database.write() as connection:
        connection.execute(delete(tables.setups))
    monkeypatch.setenv("WORD", "new-hush")
    project.run()
    assert "user changed" in str(server.alerts) and "hush" not in str(server.alerts)


def test_keys_that_are_rotated_in_params_or_a_tools_settings_reach_nobody(project, server):
    headers = {"Cookie": "hush", "X-Tenant": "3f2b8c1e-9a7d-4e6f-b5c4-1d2e3f4a5b6c"}
    project.write_cases(range(4))
    project.config["monitors"]["pushed"] = {"push": True}
    report = json.loads((RESULT_FILES / "promptfoo.json").read_text())
    for age in ("old", "new"):
        project.save(params={"extra_headers": {name: age + one for name, one in headers.items()}})
        run = project.run()
        keys = {
            "request": f"Authorization: Bearer {age}-hush",
            "tls": {"passphrase": f"{age} hush"},
        }
        report["config"]["providers"][0]["config"] |= keys
        (project.folder / "report.json").write_text(json.dumps(report))
        project.cli("push", "pushed", "report.json")
    told = str(server.alerts) + json.dumps(run) + project.cli("show", run["id"]).out
    assert "extra_headers.X-Tenant" in told and "tls.passphrase" in told
    assert "hush" not in told and "3f2b8c1e" not in told


def test_an_import_that_records_no_params_is_not_taken_to_have_had_none(project):
    project.write_cases(range(4))
    project.save(params={"max_tokens": 50})
    project.run()
    project.cli("export", "-o", "old.csv")
    (project.folder / "driftbell.db").unlink()
    project.cli("import", "old.csv")
    project.save(evalset={"cases": "cases.jsonl", "system": "Be kind."})
    assert "{+50+}" not in project.cli("show", project.run()["id"]).out


def test_long_texts_give_a_short_difference():
    lines = [f"Rule {number}: be kind." for number in range(5000)]
    before = "\n".join(lines)
    after = before.replace("Rule 7: be kind", "Rule 7: be rude").replace("Rule 4900:", "Law 4900:")
    pieces = pieces_of(before, after)
    assert sum(len(one.text) for one in pieces) < 1000
    assert [one.text.strip() for one in pieces if one.kind == "added"] == ["rude.", "Law"]
    old, new = excerpts_of(before, after)
    assert "7: be kind" in old and "7: be rude" in new and len(old) <= 70


def test_our_own_choice_of_model_or_prompt_is_not_blamed_on_the_provider(project, server):
    project.write_cases(range(16))
    project.run(3)
    project.endpoint["model"], server.version, server.wrong = "weak", "weak-1", range(12)
    project.save()
    project.run(code=1)
    assert "Edited: model fake -> weak" in server.alerts_of("failure")[0]["message"]
    caveat = "The sides differ in their prompt, parameters or application"
    assert caveat not in project.cli("compare", "version:fake-1", "version:weak-1").out
    project.save(params={"temperature": 1})
    project.run(code=1)
    assert caveat in project.cli("compare", "version:fake-1", "version:weak-1").out

    project.json("baseline", "accept", "m")
    (reopened,) = project.json("baseline", "undo", "m")["reopened_as"]
    (closed,) = (one for one in project.json("incidents") if one["resolution"] == "closed")
    refused = project.cli("ack", closed["id"])
    assert refused.code == 2 and f"opened again as incident {reopened}" in refused.err
