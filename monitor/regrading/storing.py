"""Storing new grades together with the totals and the evidence that rest on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.asking.plan import Plan
from monitor.domain.columns import Columns
from monitor.domain.hashes import pin_of
from monitor.domain.incident import Incident
from monitor.domain.run import Run
from monitor.domain.totals import totals_of
from monitor.regrading.new_grades import RunGrades
from monitor.store import blind, incidents, monitors, results, runs
from monitor.store.database import Connection


def store(connection: Connection, plan: Plan, regraded: Sequence[RunGrades]) -> None:
    monitor = monitors.get(connection, plan.name, lock=True)
    unstored = (_unstored(connection, one) for one in regraded if one.grades)
    if not (regraded := [one for one in unstored if one.grades]):
        return
    monitor.regradings += 1
    monitor.needs_replay = True
    monitors.save(connection, monitor)
    blind.hold_back(connection, plan.name, plan.evalset.cases)
    places, renamed = plan.context_places, {one.run.id: one.renamed for one in regraded}
    for setup in sorted({one.run.setup or "" for one in regraded}):
        own = (one.renamed.values() for one in regraded if (one.run.setup or "") == setup)
        results.add_cases(connection, setup, list({c.hash: c for cs in own for c in cs}.values()))
    for one in regraded:
        results.replace_grades(connection, one.run.id, one.grades)
        if (run := runs.get(connection, one.run.id)).finished_at:
            _total(connection, plan, run, places)
    times = [one.run.time for one in regraded]
    for incident in incidents.all_during(connection, plan.name, min(times), max(times)):
        if cases := renamed.get(incident.evidence.run or incident.opened_run or ""):
            _rename(incident, {old: case.hash for old, case in cases.items()})
            incidents.save(connection, incident)


def _unstored(connection: Connection, found: RunGrades) -> RunGrades:
    """Another process may have stored the same grades since these were worked out."""
    names = ("asked_hash", "repeat", "case_hash", "grader_revision", "status")
    rows = zip(*results.columns(connection, found.run.id, names).values(), strict=True)
    stored = {row[:-1] for row in rows if row[-1] != "ungraded"}
    grades = [
        one
        for one in found.grades
        if (one.asked_hash, one.repeat, one.case_hash, one.grader_revision) not in stored
    ]
    return replace(found, grades=grades)


def _total(
    connection: Connection, plan: Plan, run: Run, places: Mapping[str, tuple[float, float]]
) -> None:
    listed = results.without_text(connection, run.id)
    totals = totals_of(listed, places)
    totals.price = run.price  # an import's is not on its results
    was_graded, run = run.graded or 0, run.model_copy(update=dict(totals))
    if pin_of({one.case_hash for one in listed}) == plan.evalset.pin:
        run.evalset_pin = plan.evalset.pin
    if (run.graded or 0) > was_graded and run.purpose != "abandoned":
        run.problem = run.problem if run.failed else None
        if run.verdict == "unmeasured" and Columns.of(listed).is_measured:
            run.verdict = "learning"  # measured now, but never compared with a baseline
    runs.save(connection, run)


def _rename(incident: Incident, renamed: Mapping[str, str]) -> None:
    for case in incident.evidence.broken_cases:
        case.key = renamed.get(case.key, case.key)
