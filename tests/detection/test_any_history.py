"""Whatever has happened to a monitor, it sees a large drop, and it does not cry wolf.

DRIFTBELL_TEST_SEED draws other histories, and DRIFTBELL_TEST_HISTORIES more of them.
"""

import os
import tempfile
from contextlib import suppress
from itertools import count
from math import ceil
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from monitor.detection.detector import Detector
from monitor.errors import ConflictError
from tests.detection.live import LiveMonitor

shares = st.sampled_from([0.05, 0.1, 0.2, 0.35, 0.6, 1])
randoms = st.randoms(use_true_random=True)


@seed(int(os.environ.get("DRIFTBELL_TEST_SEED", "0")))
class AnyHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.monitor, self.numbers = LiveMonitor(Path(self.folder.name)), count(60)
        self.passed = {}  # by run id, the cases that passed
        self.has_dropped = self.has_failed_calls = False

    def run(self, times=1, **options):
        for _ in range(times):
            if self.monitor.run(**options) != "unmeasured":
                self.passed[self.monitor.runs[-1].id] = set(self.those(True))

    def those(self, passes):
        cases, noisy = self.monitor.cases, self.monitor.noisy
        return [case for case in cases if cases[case] == passes and case not in noisy]

    def turn(self, passes, share):
        others = self.those(not passes)
        chosen = self.random.sample(others, min(len(others), ceil(share * len(self.monitor.cases))))
        self.monitor.cases |= dict.fromkeys(chosen, passes)

    @initialize(
        random=randoms, score=st.sampled_from([0, 0.5, 0.8, 1]), noisy=st.sampled_from([0, 6])
    )
    def begin(self, random, score, noisy):
        self.random = self.monitor.random = random
        self.monitor.noisy = set(random.sample(range(60), noisy))
        self.monitor.score(score)
        self.run()

    @rule(times=st.sampled_from([1, 1, 2, 4, 12]))
    def steady(self, times):
        self.run(times)

    @rule(share=shares)
    def gain(self, share):
        self.turn(True, share)
        self.run()

    @rule(share=shares, is_wanted=st.booleans())
    def drop(self, share, is_wanted):
        if is_wanted:  # so that many histories have none
            self.has_dropped = True
            self.turn(False, share)
            self.run()

    @rule(share=shares)
    def lucky_blip(self, share):
        usual = dict(self.monitor.cases)
        self.run(2)
        self.turn(True, share)
        self.run()
        self.monitor.cases = usual
        self.run()

    @rule(share=shares, times=st.integers(1, 3), status=st.sampled_from(["error", "unsupported"]))
    def outage(self, share, times, status):
        self.has_failed_calls = True
        cases = list(self.monitor.cases)
        self.run(times, failing=self.random.sample(cases, ceil(share * len(cases))), status=status)

    @rule(number=st.sampled_from([5, 30, 70]), share=shares)
    def add_cases(self, number, share):
        new = [next(self.numbers) for _ in range(number)]
        self.monitor.cases |= {case: self.random.random() < share for case in new}

    @rule(share=shares, failing_first=st.booleans())
    def remove_cases(self, share, failing_first):
        cases = self.random.sample(list(self.monitor.cases), len(self.monitor.cases))
        cases.sort(key=lambda case: failing_first and self.monitor.cases[case])
        for case in cases[: ceil(share * len(cases))]:
            del self.monitor.cases[case]
        while len(self.monitor.cases) < 40:
            self.monitor.cases[next(self.numbers)] = True

    @rule()
    def edit_prompt(self):
        self.monitor.setup = f"edit {next(self.numbers)}"
        self.run()

    @rule()
    def accept(self):
        self.monitor.accept()

    @rule(times=st.integers(1, 3))
    def drop_and_accept(self, times):
        for _ in range(times):
            self.drop(0.2, True)
            self.run(self.random.choice([0, 1, 3]))
            self.monitor.accept()

    @rule(times=st.integers(1, 3), is_named=st.booleans())
    def undo(self, times, is_named):
        for _ in range(times):
            closed = [one.id for one in self.monitor.incidents() if one.resolution == "closed"]
            with suppress(ConflictError):
                self.monitor.undo(self.random.choice(closed) if closed and is_named else None)

    @rule(share=shares)
    def regrade(self, share):
        mended = self.random.sample(self.those(False), ceil(share * len(self.those(False))))
        self.monitor.cases |= dict.fromkeys(mended, True)
        self.passed = {run: passed | set(mended) for run, passed in self.passed.items()}
        self.monitor.regrade(mended)

    @rule(runs_before_the_key=st.sampled_from([0, 0, 2]))
    def rename(self, runs_before_the_key):
        former, name = self.monitor.name, f"m{next(self.numbers)}"
        if runs_before_the_key:
            self.monitor.rename(name)
            self.run(runs_before_the_key)
        self.monitor.rename(name, former)

    @rule(size=st.sampled_from([1, 3, 8]))
    def set_baseline(self, size):
        latest = next(run for run in reversed(self.monitor.runs) if run.id in self.passed)
        fit = [r.id for r in self.monitor.runs if r.id in self.passed and r.setup == latest.setup]
        chosen = self.random.sample(fit, min(size, len(fit)))
        self.has_dropped |= any(self.passed[run] & set(self.those(False)) for run in chosen)
        self.monitor.set(*chosen)

    @rule(length=st.sampled_from(["2h", None]))
    def silence(self, length):
        self.monitor.silence(length)

    def teardown(self):
        with self.folder:
            if self.monitor.runs:
                self.a_large_drop_is_the_first_alarm()
                self.a_replay_gives_what_is_stored()
            self.monitor.database.close()

    def a_replay_gives_what_is_stored(self):
        stored, replayed = self.monitor.states()
        assert stored == replayed
        alarms = Detector(stored).open_topics()
        assert {one.metric for one in self.monitor.incidents("open")} == alarms.keys()

    def a_large_drop_is_the_first_alarm(self):
        monitor = self.monitor
        monitor.silence(None)
        if len(self.those(True)) < 0.3 * len(monitor.cases):
            self.turn(True, 0.3)
        self.run(4)
        if not self.has_dropped:
            assert "accuracy" not in {incident.metric for incident in monitor.incidents()}
            assert self.has_failed_calls or not monitor.alerts("failure")
        known = len(monitor.alerts("failure"))
        self.turn(False, 0.3)
        self.run(2)
        assert any("accuracy" in alert.title for alert in monitor.alerts("failure")[known:])
        assert monitor.runs[-1].verdict == "regressed"


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(
    max_examples=int(os.environ.get("DRIFTBELL_TEST_HISTORIES", "16")),
    stateful_step_count=12,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # shrinking a failure takes many minutes
    suppress_health_check=list(HealthCheck),
)
