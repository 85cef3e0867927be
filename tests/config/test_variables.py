"""Setting up a monitor by environment variables alone."""

import json

import httpx
import pytest

from monitor.config.settings import Settings
from tests.waiting import free_port, wait_for, wait_until_healthy

# These have no effect that a quick test could see, so a bad value shows that they are read.
REFUSED = {"CONFIG": "nowhere.yaml", "API": "telex", "LOG_LEVEL": "loud", "STALLED_AFTER": "soon"}
REFUSED |= {"PROBE": "often", "USER_HEADER": "two words", "TRUSTED_PROXIES": "a-name"}


@pytest.fixture
def variables(project, server, monkeypatch):
    """A monitor with no config file."""
    (project.folder / "driftbell.yaml").unlink()
    values = {
        "DATABASE_URL": f"sqlite:///{project.folder / 'elsewhere.db'}",
        "HOST": "localhost",
        "PORT": str(free_port()),
        "TOKEN": "a-token-for-this-test",
        "PUSH_TOKEN": "a-token-for-pipelines",
        "READ_TOKEN": "a-token-for-readers",
        "LOG_FORMAT": "json",
        "BASE_URL": server.url,
        "MODEL": "named",
        "API_KEY": "not-a-key",
        "EVALSET": "cases.jsonl",
        "SCHEDULE": "every 5h",
        "ALERT_URL": project.hook("ops"),
        "PUBLIC_URL": "https://driftbell.example.com",
        "HEARTBEAT_URL": f"http://{server.address}/heartbeat",
    }
    for name, value in values.items():
        monkeypatch.setenv(f"DRIFTBELL_{name}", value)
    return values


@pytest.mark.parametrize("name", REFUSED)
def test_a_variable_with_a_bad_value_is_refused(project, variables, name, monkeypatch):
    assert project.cli("check", "--cases", 0).code == 0
    monkeypatch.setenv(f"DRIFTBELL_{name}", REFUSED[name])
    assert project.cli("check", "--cases", 0).code == 2


def test_every_other_variable_has_its_effect(project, server, variables):
    assert {name.lower() for name in variables | REFUSED} == set(Settings.model_fields)
    service = project.start("serve")
    service.http = httpx.Client(base_url=f"http://127.0.0.1:{variables['PORT']}", timeout=60)
    wait_until_healthy(service)
    assert service.http.get("/api/v1/monitors").status_code == 401
    pipeline = {"authorization": f"Bearer {variables['PUSH_TOKEN']}"}
    assert service.http.get("/api/v1/monitors", headers=pipeline).status_code == 403
    reader = {"authorization": f"Bearer {variables['READ_TOKEN']}"}
    assert service.http.get("/api/v1/monitors", headers=reader).status_code == 200
    service.http.headers["authorization"] = f"Bearer {variables['TOKEN']}"

    def runs():
        return service.http.get("/api/v1/runs").json()["items"]

    wait_for(lambda: sum(bool(run["finished_at"]) for run in runs()) >= 3)
    server.wrong = range(20)
    service.http.post("/api/v1/monitors/default/run")
    [alert] = wait_for(lambda: server.alerts_of("failure"))
    assert variables["PUBLIC_URL"] in alert["message"]
    wait_for(lambda: server.alerts_of(hook="heartbeat"))
    [monitor] = service.http.get("/api/v1/monitors").json()["items"]
    assert (monitor["schedule"], monitor["last_run"]["cases"]) == ("every 5h", 40)
    assert server.requests[0]["body"]["model"] == "named"
    assert server.requests[0]["headers"]["authorization"] == "Bearer not-a-key"
    assert (project.folder / "elsewhere.db").exists()
    assert f"http://localhost:{variables['PORT']}" in service.log()
    assert isinstance(json.loads(service.log().splitlines()[0]), dict)
