"""The fixtures of releases, and the ways of looking at the product that they were recorded with.

The `record_*.py` scripts run these functions on a release, and the tests run them on today's code.
"""

import csv
import gzip
import hashlib
import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import psycopg
import pytest

from tests.fakes import FakeServer, chunk, events
from tests.waiting import wait_for

# Each is named for its last migration.
AT_0002, AT_0010 = (Path(__file__).parent / f"release-{number}" for number in ("0002", "0010"))
# Some runs and incidents in the databases of release 0002.
IDS = {"good": "15", "mixed": "19", "before": "32", "bad": "33", "interrupted": "34"}
IDS |= {"resolved": "2", "open": "3"}
# Worked out on reading, so a later correction may change them.
COMPUTED = ("low", "high", "latency_p95_ms", "cost_per_correct_usd")


class Model(FakeServer):
    """Some words bring about the rarer kinds of reply."""

    def answer(self, body):
        word = body["messages"][-1]["content"].split()[-1]
        if word in ("crash", "overflow"):
            status, cause = (500, "it broke") if word == "crash" else (400, "prompt is too long")
            return status, {}, json.dumps({"error": {"message": cause}}).encode()
        call = {"name": "weather", "arguments": '{"city": "Oslo"}'}
        rare = {
            "refuse": chunk("stop", refusal="I will not."),
            "ramble": chunk("length", content="Well,\nthen"),
            "think": chunk("stop", reasoning_content="Let me see.", content="think"),
            "weather": chunk("tool_calls", tool_calls=[{"index": 0, "id": "1", "function": call}]),
            "judge": chunk("stop", content="It is one.\nVERDICT: PASS"),
        }.get("judge" if body["model"] == "judge" else word)
        if not rare:
            return super().answer(body)
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 20},
            "completion_tokens_details": {"reasoning_tokens": 4},
        }
        about = {"model": self.version, "usage": usage, "id": "reply-1"}
        if word == "ramble":
            about |= {"system_fingerprint": "fp_1", "provider": "Upstream"}
        return 200, {"x-request-id": "request-1"}, events(rare | about, "[DONE]")


class ProbedModel(Model):
    """It answers an application's requests, and a probe's. The model `open` gives logprobs."""

    word = "Red"

    def answer(self, body):
        if "question" in body:
            reply = {"answer": body["question"].split()[-1], "release": "bot-1"}
            return 200, {}, json.dumps(reply).encode()
        if not body["messages"][-1]["content"].endswith("."):
            return super().answer(body)
        reply = chunk("stop", content=self.word)
        if body.get("logprobs") and body["model"] == "open":
            likeliest = [{"token": self.word, "logprob": -0.1}, {"token": "Or", "logprob": -2.5}]
            reply["choices"][0]["logprobs"] = {"content": [{"top_logprobs": likeliest}]}
        usage = {"prompt_tokens": 20, "completion_tokens": 1}
        return 200, {}, events(reply | {"model": self.version, "usage": usage}, "[DONE]")


def unzipped(name, fixtures=AT_0002):
    return gzip.decompress((fixtures / f"{name}.gz").read_bytes())


def recorded(name, fixtures=AT_0002):
    return json.loads(unzipped(f"{name}.json", fixtures))


def unpack(project, name, fixtures=AT_0002):
    (project.folder / name).write_bytes(unzipped(name, fixtures))
    return name


def copy_files(project, fixtures=AT_0002):
    shutil.copytree(fixtures / "project", project.folder, dirs_exist_ok=True)


def load_database(url, fixtures=AT_0002):
    """As the release left it. Returns the kind of database."""
    if url.startswith("sqlite"):
        Path(url.removeprefix("sqlite:///")).write_bytes(unzipped("sqlite.db", fixtures))
        return "sqlite"
    execute(url, unzipped("postgres.sql", fixtures).decode())
    return "postgres"


def execute(url, statements):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(statements)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(statements)


def differences(then, now, path="$"):
    """Where `now` lacks something of `then`, or has another value. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            if name in now:
                yield from differences(value, now[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield f"{path} had {len(then)} items, and has {len(now)}"
        for number, pair in enumerate(zip(then, now, strict=False)):
            yield from differences(*pair, f"{path}[{number}]")
    elif then is not ANY and now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{path} was {then!r}, and is {now!r}"


def assert_kept(then, now):
    found = list(differences(then, now))
    assert not found, "\n".join([f"{len(found)} differences from the release:", *found[:20]])


def output(project, *arguments):
    finished = project.cli(*arguments)
    assert finished.code == 0, finished
    return finished.out


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def stored_values(project, shown=None):
    history = project.json("history", "--limit", 1000)
    monitors = sorted({run["monitor"] for run in history})
    shown = shown or [run["id"] for run in history]
    return {
        "history": history,
        "show": {run: project.json("show", run, "--reveal") for run in shown},
        "incidents": project.json("incidents"),
        "alerts": project.json("alerts", "list"),
        "versions": project.json("versions"),
        "baselines": {name: project.json("baseline", "show", name) for name in monitors},
        "export": table(output(project, "export", "--replies", "--reveal")),
        "token": project.json("token"),
    }


def only_stored(values):
    for incident in values["incidents"]:
        incident["summary"] = ANY
    for version in values["versions"]:
        for scored in (version, *version["categories"], *version.get("evalsets", ())):
            scored.update({name: ANY for name in COMPUTED if name in scored})
    for name, baseline in values["baselines"].items():
        values["baselines"][name] = {key: baseline[key] for key in ("runs", "fixed")}
    return values


def parsed(values):
    """The export's cells are text, in which 1 may become 1.0 and JSON may gain fields."""

    def read(cell):
        try:
            return json.loads(cell)
        except ValueError:
            return cell

    rows = [{name: read(cell) for name, cell in row.items()} for row in values["export"]]
    return values | {"export": rows}


def assert_reads_as(stored, project):
    now = stored_values(project, stored["show"])
    assert_kept(parsed(only_stored(stored)), parsed(now))


def stored_since_0002(project, url):
    changes = "SELECT endpoint, signal, since_check, opened_check, incident FROM probe_changes"
    earlier = "SELECT run_id, asked_hash, case_hash, correct FROM grades WHERE superseded > 0"
    return {
        "notes": project.json("notes"),
        "probe_log": list(map(json.loads, output(project, "probe", "export").splitlines())),
        "probe_changes": sorted(rows_of(url, changes)),
        "earlier_grades": sorted(rows_of(url, earlier)),
    }


def rows_of(url, query):
    """For what no command shows."""
    is_sqlite = url.startswith("sqlite")
    connect = sqlite3.connect if is_sqlite else psycopg.connect
    with closing(connect(url.removeprefix("sqlite:///"))) as connection:
        return [list(row) for row in connection.execute(query)]


def identity(project, source):
    """What pairs a set's cases with their history, and what is sent for each."""
    found = project.json("evalset", "show", source, "--cases", "--reveal")
    names = ("id", "hash", "category", "blind", "messages", "expected")
    cases = [{name: case[name] for name in names} for case in found["items"]]
    return {"pin": found["pin"], "cases": cases}


def builtin_identity(project, name):
    found = identity(project, f"builtin:{name}")
    split = [(case["id"], case["hash"], case["blind"]) for case in found["cases"]]
    return {"pin": found["pin"], "split": hashlib.sha256(json.dumps(split).encode()).hexdigest()}


def serve_until_idle(project):
    """It resumes the interrupted run, makes up for missed slots and empties the outbox."""
    slots = {run["slot"] for run in project.json("history", "--monitor", "steady")}
    service = project.serve()
    wait_for(lambda: {run["slot"] for run in service.finished("steady")} - slots)
    wait_for(lambda: not any(one["running"] for one in service.items("monitors")))
    wait_for(lambda: all(one["state"] != "pending" for one in service.items("alerts")))
    return service
