"""One worker's memory over 3,000 runs, and a minute without its database."""

import time

from benchmarks.endpoint import simulated_endpoint
from benchmarks.harness import resident_megabytes, scratch, serving, write_project
from tests.fakes import FakeServer
from tests.postgres import Postgres
from tests.waiting import wait_for


def latest_run(service):
    runs = service.http.get("/api/v1/runs?limit=1").json().get("items")
    return int(runs[0]["id"]) if runs else 0


def watch_memory(service):
    for runs in range(500, 3001, 500):
        wait_for(lambda runs=runs: latest_run(service) >= runs, 600, every=1)
        print(f"after {runs} runs: {resident_megabytes(service):.0f} MB", flush=True)


def take_the_database_away(service, postgres, webhook):
    before = latest_run(service)
    postgres.stop()
    time.sleep(60)
    print(f"a minute without the database: /healthz {service.http.get('/healthz').status_code}")
    postgres.start()
    began = time.monotonic()
    wait_for(lambda: latest_run(service) > before + 20 and service.http.get("/healthz").is_success)
    print(f"healthy, with 20 more runs, {time.monotonic() - began:.0f} s after it came back")
    wait_for(lambda: webhook.alerts_of("info"))
    print("alerts:", [alert["title"] for alert in webhook.alerts])
    runs = service.http.get("/api/v1/runs?limit=200").json()["items"]
    print("runs short of results:", sum(run["graded"] < 20 for run in runs if run["finished_at"]))


def main():
    with (
        Postgres() as postgres,
        simulated_endpoint() as address,
        FakeServer() as webhook,
        scratch() as folder,
    ):
        endpoints = {"e": {"base_url": f"{address}/v1", "model": "0"}}
        monitors = {f"m{n}": {"endpoint": "e", "schedule": "every 1s"} for n in range(10)}
        alerts = {"ops": f"json://{webhook.address}/hook/ops"}
        write_project(folder, 20, endpoints, monitors, alerts=alerts)
        with serving(folder, DRIFTBELL_DATABASE_URL=postgres.new_database()) as service:
            watch_memory(service)
            take_the_database_away(service, postgres, webhook)


if __name__ == "__main__":
    main()
