"""A monitor on a real database, whose runs are written down instead of asked for."""

from datetime import timedelta
from random import Random

from monitor.alerts.incidents import acknowledge, silence
from monitor.asking.context import Context
from monitor.clock import now
from monitor.config.load import load_config
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.history.baseline import not_watched
from monitor.monitors import baseline
from monitor.monitors.replaying import Replayer, adopt_regrade
from monitor.running.finish import Ending, finish
from monitor.store import incidents, leases, monitors, outbox, results, runs
from monitor.store.migrate import open_database
from monitor.store.tables import grades
from tests.workers import synchronise

CONFIG = """
endpoints: {main: {base_url: "http://127.0.0.1:1/v1", model: fake}}
monitors: {%s}
alerts: {ops: "json://127.0.0.1:1/"}
"""


class LiveMonitor:
    """`cases` says whether each case passes, but the `noisy` ones toss a coin.

    Alerts stay in the outbox.
    """

    def __init__(self, folder, cases=60):
        self.folder, self.name, self.noisy, self.random = folder, "m", set(), Random(0)
        self.config = self._load("m: {endpoint: main}")
        self.database = open_database(self.config.settings.database, "write")
        self.context = Context(self.config, self.database)
        self.cases, self.setup, self.runs = dict.fromkeys(range(cases), True), "first", []
        self.rename("m")

    def _load(self, monitor):
        (self.folder / "driftbell.yaml").write_text(CONFIG % monitor)
        return load_config(self.folder / "driftbell.yaml")

    def rename(self, name, former=None):
        key = f", renamed_from: {former}" if former else ""
        self.name, self.config = name, self._load(f"{name}: {{endpoint: main{key}}}")
        self.context.config = self.config
        synchronise(self.database, self.config, {})

    def regrade(self, passing):
        """These cases turn out to have been right in every run."""
        theirs = grades.c.case_hash.in_([f"h{case}" for case in passing])
        with self.database.write() as connection:
            connection.execute(
                grades.update().where(theirs, ~grades.c.correct).values(correct=True)
            )
            stored = monitors.get(connection, self.name)
            stored.regradings += 1
            monitors.save(connection, stored)
            return adopt_regrade(
                connection, self.config, self.name, Replayer(connection, self.name)
            )

    def states(self):
        """The stored one, and that of a replay from the first run."""
        with self.database.read() as connection:
            replayed = Replayer(connection, self.name).detector.state.dump()
            return monitors.detector_state(connection, self.name), replayed

    def score(self, share):
        """From now on this share of the cases passes, the last ones."""
        failing = round((1 - share) * len(self.cases))
        self.cases = {case: at >= failing for at, case in enumerate(self.cases)}
        return self

    def run(self, times=1, failing=(), status="error", **fields):
        """The last run's verdict. Calls for the `failing` cases end with `status`."""
        for _ in range(times):
            tosses = {case: self.random.random() < 0.5 for case in self.cases if case in self.noisy}
            made = [
                Result(
                    *(f"c{case}", f"h{case}", f"h{case}", 0, at, f"k{case % 4}", False),
                    *((status, status, None) if case in failing else ("ok", "ok", passes)),
                    **fields,
                )
                for at, (case, passes) in enumerate((self.cases | tosses).items())
            ]
            started = now() - timedelta(days=365) + len(self.runs) * timedelta(hours=6)
            run = Run(monitor=self.name, trigger="schedule", started_at=started, setup=self.setup)
            with self.database.write() as connection:
                results.add(connection, runs.add(connection, run).id, made)
                leases.take(connection, run, self.context.lease)
            self.runs.append(finish(self.context, Ending(run, None, follow_ups=())))
        return self.runs[-1].verdict

    def alerts(self, kind=None):
        with self.database.read() as connection:
            sent = outbox.page(connection, 1000)[::-1]
        return [alert for alert in sent if kind in (None, alert.type)]

    def incidents(self, state=None):
        with self.database.read() as connection:
            return incidents.page(connection, state=state)[::-1]

    def not_watched(self):
        with self.database.read() as connection:
            return " ".join(not_watched(connection, self.name))

    def silence(self, length):
        with self.database.write() as connection:
            silence(connection, self.name, length)

    def acknowledge(self, *arguments):
        with self.database.write() as connection:
            return acknowledge(connection, *arguments)

    def accept(self, *arguments):
        return baseline.accept_baseline(self.database, self.config, self.name, *arguments)

    def set(self, *names):
        return baseline.set_baseline(self.database, self.config, self.name, names)

    def undo(self, incident=None):
        return baseline.undo_baseline(self.database, self.config, self.name, incident)
