from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import wait_for


def test_the_api_pages_answers_and_acts(on_both, server):
    on_both.regress()
    service = on_both.serve()
    get, post = (lambda path: service.http.get(f"/api/v1/{path}")), service.http.post
    first = get("runs?monitor=m&model_version=fake-1&limit=3").json()
    rest = get(f"runs?limit=3&cursor={first['next']}").json()
    assert ([run["id"] for run in first["items"] + rest["items"]], rest["next"]) == (
        list("4321"),
        None,
    )
    assert get("runs/4").json() == on_both.json("show", 4)
    assert get("compare?a=1&b=4").json() == on_both.json("compare", 1, 4, code=1)
    for name in ("incidents", "rank", "versions"):
        assert get(name).json()["items"] == on_both.json(name)
    assert get("runs?format=csv").text == on_both.cli("history", "--csv").out
    assert get("runs?format=csv&limit=3").headers["x-next-cursor"] == first["next"]
    assert get("versions?format=csv").text.splitlines()[1].startswith("m,fake-1,fake-1@")
    assert len(get("monitors/m/cases/c1").json()["items"]) == 4
    assert "did you mean 'fake-1'" in get("runs?model_version=fake1").json()["hint"]
    wrong = (
        "runs/99",
        "runs/" + "9" * 30,
        "runs?cursor=x",
        "runs?since=x",
        "runs?monitor=%00",
        "runs?limit=0",
    )
    assert [get(path).status_code for path in wrong] == [404, 404, 400, 400, 200, 422]

    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(service.http.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["driftbell_accuracy_ratio", "m"] == 0.6
    assert samples["driftbell_incident_open", "accuracy", "m"] == 1
    assert (
        "cost_per_correct_usd"
        in service.http.get("/openapi.json").json()["components"]["schemas"]["Run"]["properties"]
    )

    assert post("/api/v1/incidents/1/ack", json={"seen_run": "3"}).status_code == 409
    assert post("/api/v1/monitors/m/baseline/undo", json={"incident": "1"}).status_code == 409
    assert post("/api/v1/incidents/1/ack").json()["acknowledged_at"]
    assert post("/api/v1/monitors/m/silence", json={"for": "1h"}).json()["silenced_until"]
    as_a_form = {"content-type": "application/x-www-form-urlencoded"}
    for path, body in (("baseline/accept", '{"metric": "latency"}'), ("silence", '{"for": "1h"}')):
        path = f"/api/v1/monitors/m/{path}"
        assert post(path, content=body, headers=as_a_form).status_code == 415
        assert post(path, content=body).status_code == 415
        assert post(path, json={"mertic": "latency"}).status_code == 422
    assert post("/api/v1/monitors/m/baseline/accept").json()["closed"] == ["accuracy"]
    assert post("/api/v1/monitors/m/baseline/accept", json={"incident": 1}).status_code == 409
    assert post("/api/v1/monitors/m/baseline/set", json={"runs": ["1-3"]}).is_success
    assert post("/api/v1/monitors/m/run").json() == {"id": "5"}
    wait_for(lambda: len(service.items("incidents")) == 2)


def test_without_a_token_other_hosts_and_other_sites_are_refused(project):
    http = project.serve().http
    assert http.get("/", headers={"host": "localhost:1"}).is_success
    assert http.get("/api/v1/runs", headers={"host": "rebound.example"}).status_code == 401
    for header in (
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert http.post("/api/v1/monitors/m/run", headers=header).status_code == 403
    assert http.post("/actions/run", data={"monitor": "m"}).status_code == 403
    assert project.json("history") == []


def test_beyond_loopback_a_token_is_made_and_everything_but_healthz_needs_it(project):
    service = project.serve("--host", "0.0.0.0")
    token = project.json("token")["token"]
    assert "driftbell token" in service.log()
    assert token not in service.log()
    for path in ("/", "/metrics", "/openapi.json", "/api/v1/runs", "/monitors/m"):
        assert service.http.get(path).status_code == 401
        assert service.http.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
        assert service.http.get(path, headers={"authorization": f"Bearer {token}"}).is_success
    signed_in = service.http.post("/signin", data={"token": token, "next": "//other.example"})
    assert signed_in.headers["location"] == "/"


def test_openapi_describes_the_fields_of_every_json_route(project):
    described = project.serve().http.get("/openapi.json").json()
    models = described["components"]["schemas"]
    for path, methods in described["paths"].items():
        for operation in methods.values() if path != "/metrics" else ():
            success = next(one for code, one in operation["responses"].items() if code < "300")
            name = success["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            assert models[name]["properties"], path
    assert {"case", "reason"} < models["Result"]["properties"].keys()
    assert "owner" not in models["Run"]["properties"]
