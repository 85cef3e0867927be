"""The CI gate: one run, judged against stored runs or a baseline file, and against its limits."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from monitor.asking.plan import Plan
from monitor.config.detect import Limits
from monitor.config.load import Config
from monitor.detection.limits import broken_limits, limits_by_measure
from monitor.domain.columns import Columns
from monitor.domain.comparison import Comparison, Scorecard
from monitor.domain.metrics import Measure
from monitor.domain.record import Record
from monitor.domain.run import Run
from monitor.errors import CannotMeasureError, InputError
from monitor.history import reports
from monitor.history.compare import compare
from monitor.history.pairing import MIN_PAIRED
from monitor.history.scorecards import find_scorecard, read_scorecard, scorecard_of
from monitor.store import run_data, runs
from monitor.store.database import Database
from monitor.store.migrate import open_database


class LimitCheck(Record):
    measure: str
    limit: float
    value: float | None
    state: Literal["within", "broken", "unknown"]
    summary: str


@dataclass(frozen=True)
class GateReport:
    comparison: Comparison
    limits: list[LimitCheck]

    @property
    def breaks_a_limit(self) -> bool:
        return any(check.state == "broken" for check in self.limits)

    @property
    def verdict(self) -> Literal["regressed", "healthy"] | None:
        """None if it cannot be said."""
        if self.breaks_a_limit or self.comparison.passes is False:
            return "regressed"
        return "healthy" if self.comparison.passes else None


def check_pairing(plan: Plan, reference: Scorecard, against: str, *, with_blind: bool) -> None:
    """Refuse a reference that too few cases pair with. It loses the cases that are not asked."""
    cases = [case for case in plan.evalset.cases if with_blind or not case.blind]
    for case in plan.evalset.cases:
        if case.blind and not with_blind:
            reference.cases.pop(case.hash, None)
    shared = sum(case.hash in reference.cases or case.id in reference.cases for case in cases)
    most = max(len(cases), len(reference.cases))
    if shared < MIN_PAIRED * most:
        raise CannotMeasureError(
            f"only {shared} of {most} cases pair with {against}, under {MIN_PAIRED:.0%}, "
            "so nothing was run; export a new baseline"
        )


def read_reference(config: Config, monitor: str, against: str) -> Scorecard:
    path = Path(against)
    # Path.is_file raises for a list of runs that is too long for a file's name.
    if os.path.isfile(path) or path.suffix == ".json":  # noqa: PTH113
        return read_scorecard(path)
    try:
        database = open_database(config.settings.database, "read")
        with closing(database), database.read() as connection:
            return find_scorecard(connection, against, monitor)
    except InputError as error:
        raise InputError(f"there is no file '{against}', and {error}") from None


def judge(
    database: Database, reference: Scorecard, run: Run, limits: Limits, margin: float | None
) -> GateReport:
    """Gives the run its verdict, and stores that."""
    with database.read() as connection:
        card = scorecard_of(connection, [run], f"run {run.id}")
        data = run_data.load(connection, run)
    if not data.is_measured:  # its few grades must give neither figures nor a verdict
        for tally in card.cases.values():
            tally.correct, tally.graded, tally.scores = 0, 0, {}
    broken = broken_limits(data, limits)
    checks = [
        _check(data, one, limit, one in broken) for one, limit in limits_by_measure(limits).items()
    ]
    report = GateReport(compare(reference, card, margin), checks)
    if not data.is_measured:
        report.comparison.summary.append("B could not be measured, so no grade of it counts.")
    if report.verdict:
        run.set_verdict(report.verdict)
        with database.write() as connection:
            runs.save(connection, run)
    return report


def _check(run: Columns, measure: Measure, limit: float, is_broken: bool) -> LimitCheck:
    bound = f"the limit of {measure.show(limit)}"
    state: Literal["within", "broken", "unknown"]
    if (value := measure.of(run) if run.is_measured else None) is None:
        state, words = "unknown", f"unknown, so {bound} was not checked"
    elif is_broken:
        side = "below" if measure.worse == "lower" else "above"
        state, words = "broken", f"{measure.show(value)}, {side} {bound}"
    else:
        state, words = "within", f"{measure.show(value)}, within {bound}"
    summary = f"{measure.heading} is {words}."
    name = measure.topic if measure.metric == "score" else measure.name
    return LimitCheck(measure=name, limit=limit, value=value, state=state, summary=summary)


def junit(report: GateReport) -> str:
    """Each limit is a test of its own, which is skipped if the run lacks its figure."""
    suites = ElementTree.fromstring(reports.junit(report.comparison))
    suite = suites[0]
    for check in report.limits:
        name = f"{check.measure} is within its limit"
        test = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
        if check.state == "within":
            ElementTree.SubElement(test, "system-out").text = check.summary
        else:
            kind = "failure" if check.state == "broken" else "skipped"
            ElementTree.SubElement(test, kind, message=check.summary)
    for total, tag in {"tests": "testcase", "failures": "failure", "skipped": "skipped"}.items():
        suite.set(total, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "unicode") + "\n"


def markdown(report: GateReport) -> str:
    """A broken limit comes first, since the comparison's heading may be good news."""
    compared = reports.markdown(report.comparison)
    lines = "".join(f"- {reports.escape(check.summary)}\n" for check in report.limits)
    if report.breaks_a_limit:
        return f"### driftbell: failed, a limit is broken\n\n{lines}\n{compared}"
    return f"{compared}\nLimits:\n\n{lines}" if lines else compared
