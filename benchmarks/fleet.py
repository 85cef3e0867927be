"""Three workers carry 1,000 monitors for three slots of five minutes, and one is killed."""

import time
from contextlib import ExitStack

import psycopg

from benchmarks.endpoint import simulated_endpoint
from benchmarks.harness import resident_megabytes, scratch, serving, write_project
from tests.postgres import Postgres
from tests.waiting import wait_for

MONITORS, ENDPOINTS, CASES, SLOTS, SLOT_SECONDS = 1000, 50, 20, 3, 300
FINISHED = "SELECT count(*) FROM runs WHERE trigger = 'schedule' AND finished_at IS NOT NULL"
BY_SLOT = """
    SELECT number, count(*), count(DISTINCT monitor), sum(correct), max(finished_at - slot)
    FROM (
        SELECT runs.*, round(extract(epoch FROM slot - created_at) / %s) AS number
        FROM runs JOIN monitors ON name = monitor WHERE trigger = 'schedule'
    ) AS numbered GROUP BY number ORDER BY number
"""


def carry(database, workers):
    def value(query):
        return database.execute(query).fetchone()[0]

    def wait_for_runs(count):
        wait_for(lambda: value(FINISHED) >= count, 3 * SLOT_SECONDS, every=0.5)

    def runs_held_by(worker):
        owners = database.execute("SELECT owner FROM runs WHERE finished_at IS NULL").fetchall()
        return sum(f" {worker.pid} " in (owner or "") for (owner,) in owners)

    wait_for_runs(1.3 * MONITORS)
    victim = max(workers, key=runs_held_by)
    victim.kill()
    time.sleep(1)
    print(f"killed a worker that held {runs_held_by(victim)} runs", flush=True)
    wait_for_runs(SLOTS * MONITORS)
    for slot, runs, monitors, correct, last in database.execute(BY_SLOT, [SLOT_SECONDS]):
        print(
            f"slot {slot}: {runs} runs of {monitors} monitors, {correct} right answers, "
            f"the last done {last.total_seconds():.0f} s after its slot"
        )
    expected = CASES * value("SELECT count(*) FROM runs")
    print(f"{value('SELECT count(*) FROM replies')} results of {expected} expected")
    print(f"{value('SELECT count(*) FROM incidents')} incidents")
    print("memory, MB:", [round(resident_megabytes(one)) for one in workers if one is not victim])


def main():
    with (
        Postgres(settings="") as postgres,
        simulated_endpoint() as address,
        scratch() as folder,
        ExitStack() as stack,
    ):
        endpoint = {"base_url": f"{address}/v1", "model": "200"}
        monitor = {"schedule": f"every {SLOT_SECONDS}s", "detect": {"warmup": 0}}
        endpoints = {f"e{n}": endpoint for n in range(ENDPOINTS)}
        monitors = {f"m{n}": monitor | {"endpoint": f"e{n % ENDPOINTS}"} for n in range(MONITORS)}
        write_project(folder, CASES, endpoints, monitors)
        url = postgres.new_database()
        workers = [
            stack.enter_context(serving(folder, DRIFTBELL_DATABASE_URL=url)) for _ in range(3)
        ]
        carry(stack.enter_context(psycopg.connect(url, autocommit=True)), workers)


if __name__ == "__main__":
    main()
