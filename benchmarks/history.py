"""Pages and export with 0.5 and 5 million results, on both databases."""

import statistics
import time
from datetime import timedelta

from sqlalchemy import func, insert, literal, select, text

from benchmarks.endpoint import simulated_endpoint
from benchmarks.harness import DRIFTBELL, measure, scratch, serving, write_project
from monitor.store import samples
from monitor.store.migrate import open_database
from monitor.store.tables import grades, replies, runs
from tests.postgres import Postgres
from tests.waiting import wait_for

MONITORS, CASES, VERSIONS = 25, 200, 4
PAGES = (
    "/",
    "/monitors/m0",
    "/monitors/m0?since=365d",
    "/runs?monitor=m0&since=365d",
    "/versions",
    "/versions/model-1",
    "/api/v1/runs?model_version=model-1",
)
REPLY = "A reply of a usual length. " * 8


def copy_rows(connection, table, source, target, **changed):
    changed["run_id"] = literal(int(target))
    copied = select(*(changed.get(column.name, column) for column in table.c))
    copied = copied.where(table.c.run_id == source)
    connection.execute(insert(table).from_select(table.c.keys(), copied))


def copy_into_the_past(database, total):
    """Each monitor's first run is real. Copies of it go back in time, with other grades."""
    with database.read() as connection:
        real = connection.execute(select(runs).where(runs.c.id <= str(MONITORS))).all()
        stored = connection.scalar(select(func.count()).select_from(runs))
    for age in range(stored // MONITORS, total // CASES // MONITORS):
        with database.write() as connection:
            for run in real:
                when, version = run.started_at - age * timedelta(hours=6), age // 25 % VERSIONS
                row = {name: value for name, value in run._mapping.items() if name != "id"}
                row |= {"started_at": when, "finished_at": when, "slot": None}
                row |= {"model_version": f"model-{version}", "revision": f"model-{version}@abc"}
                new = connection.scalar(insert(runs).values(row).returning(runs.c.id))
                is_wrong = (
                    func.row_number().over(order_by=grades.c.asked_hash) + int(new)
                ) % 11 == 0
                copy_rows(connection, replies, run.id, new, output=literal(REPLY))
                copy_rows(connection, grades, run.id, new, correct=~is_wrong)
                samples.refresh(connection, new)
    if not database.is_sqlite:
        with database.write() as connection:
            connection.execute(text("ANALYZE"))  # as autovacuum would have, over the years


def time_page(service, path):
    took = []
    for _ in range(15):
        began = time.perf_counter()
        service.http.get(path).raise_for_status()
        took.append(1000 * (time.perf_counter() - began))
    return f"{path} {statistics.median(took):.0f} ms (first {took[0]:.0f})"


def try_database(name, url, folder):
    with serving(folder, DRIFTBELL_DATABASE_URL=url) as service:
        for number in range(MONITORS):
            run = service.http.post(f"/api/v1/monitors/m{number}/run").json()["id"]
            wait_for(lambda run=run: service.http.get(f"/api/v1/runs/{run}").json()["finished_at"])
    database = open_database(url, "write")
    for total in (500_000, 5_000_000):
        copy_into_the_past(database, total)
        with serving(folder, DRIFTBELL_DATABASE_URL=url) as service:
            latest = service.http.get("/api/v1/runs?monitor=m0&limit=50").json()["items"]
            full = {"runs": [run["id"] for run in latest]}
            service.http.post("/api/v1/monitors/m0/baseline/set", json=full).raise_for_status()
            print(
                f"{name}, {total:,} results:", *(time_page(service, p) for p in PAGES), sep="\n  "
            )
        usage = measure([DRIFTBELL, "export"], folder, DRIFTBELL_DATABASE_URL=url)
        with (folder / "output").open() as exported:
            print(f"  export of {sum(1 for _ in exported) - 1:,} rows: {usage}", flush=True)
    database.close()


def main():
    with scratch() as folder, simulated_endpoint() as address:
        endpoints = {"e": {"base_url": f"{address}/v1", "model": "0"}}
        monitors = {f"m{n}": {"endpoint": "e", "detect": {"warmup": 0}} for n in range(MONITORS)}
        write_project(folder, CASES, endpoints, monitors)
        try_database("SQLite", f"sqlite:///{folder}/driftbell.db", folder)
        with Postgres() as postgres:
            try_database("Postgres", postgres.new_database(), folder)


if __name__ == "__main__":
    main()
