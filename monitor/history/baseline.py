"""What a monitor compares its runs with, and what that protects it from."""

from typing import Any

from sqlalchemy import Connection, Row

from monitor.config.detect import Rules
from monitor.detection.detector import WATCHES, Detector
from monitor.detection.power import smallest_drops
from monitor.errors import InputError
from monitor.history.sides import Side, side_of
from monitor.history.versions import profile
from monitor.store import monitors, run_data, runs

THIN_RUNS = 10


def describe_baseline(connection: Connection, name: str) -> dict[str, Any]:
    monitor = monitors.get(connection, name)
    detector = Detector(monitor.detector, lambda ids: run_data.load_many(connection, ids))
    last = runs.get(connection, monitor.last_run_id) if monitor.last_run_id else None
    rules = Rules.model_validate((last and last.rules) or {})
    ids, drops = detector.baseline_runs(), []
    state = "thin" if len(ids) < THIN_RUNS else "ready"
    if detector.is_learning(rules):
        state = "learning"
    else:
        detector.frame.fetch(ids)
        drops = smallest_drops(detector.frame, ids, rules.detect)
    return {
        "monitor": name,
        "state": state,
        "fixed": detector.memories["accuracy"].fixed,
        "runs": ids,
        "runs_by_metric": {metric: len(detector.memories[metric].baseline) for metric in WATCHES},
        **profile(runs.get_many(connection, ids)),
        "smallest_drops": drops,
    }


def baseline_runs(connection: Connection, name: str) -> list[Row[Any]]:
    """Newest first."""
    ids = Detector(monitors.get(connection, name).detector).baseline_runs()
    return list(runs.get_many(connection, ids))


def export_baseline(connection: Connection, name: str) -> Side:
    if not (chosen := baseline_runs(connection, name)):
        raise InputError(f"{name} has no baseline yet; `driftbell run {name}` starts one")
    return side_of(connection, chosen, "the exported baseline")
