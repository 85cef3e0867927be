"""How each served version scored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from sqlalchemy import Connection, Row

from monitor.history.filters import measured
from monitor.history.statistics import wilson
from monitor.store import runs
from monitor.store.runs import RunFilter

Document = dict[str, Any]

PROFILE_RUNS = 30
COLUMNS = (
    *("model_version", "revision", "graded", "correct", "accuracy", "cases", "repeats"),
    *("categories", "latency_p95_ms", "cost_per_correct_usd", "served", "metadata"),
)


def versions(connection: Connection, which: RunFilter, limit: int) -> list[Document]:
    """Totals cover all of a version's runs; its profile, the latest 30."""
    which, found = measured(which), []
    for row in runs.versions(connection, which)[:limit]:
        own = replace(which, monitor=row.monitor, revision=row.revision)
        own = replace(own, model_version=None if row.revision else row.model_version)
        latest = runs.page(connection, own, PROFILE_RUNS, columns=COLUMNS)
        latest = [run for run in latest if run.revision == row.revision] or latest
        names = ("monitor", "model_version", "revision", "first_seen", "last_seen", "runs")
        found.append(
            {name: row._mapping[name] for name in names}
            | profile(latest)
            | _scored(row.correct, row.graded, latest[0].cases)
            | {"served": latest[0].served or [], "metadata": latest[0].metadata or {}}
            | {"trend": [run.accuracy for run in reversed(latest)]}
        )
    return found


def profile(some: Sequence[Row[Any]]) -> Document:
    """What measured runs say together. Asking the same cases again narrows no interval."""
    tallies: defaultdict[str, list[Document]] = defaultdict(list)
    for run in some:
        for name, tally in (run.categories or {}).items():
            tallies[name].append(tally | {"cases": tally["graded"] / (run.repeats or 1)})
    categories = [
        {"name": name}
        | _scored(
            sum(tally["correct"] for tally in own),
            sum(tally["graded"] for tally in own),
            max(tally["cases"] for tally in own),
        )
        for name, own in sorted(tallies.items())
    ]
    totals = (sum(getattr(run, name) for run in some) for name in ("correct", "graded"))
    return _scored(next(totals), next(totals), max((run.cases for run in some), default=0)) | {
        "categories": categories,
        **{
            name: median(known) if (known := _known(some, name)) else None
            for name in ("latency_p95_ms", "cost_per_correct_usd")
        },
    }


def _known(some: Sequence[Row[Any]], name: str) -> list[float]:
    return [value for run in some if (value := getattr(run, name)) is not None]


def _scored(correct: int, graded: int, cases: float) -> Document:
    if not graded:
        return dict.fromkeys(("accuracy", "low", "high"))
    low, high = wilson(correct / graded, cases)
    return {"accuracy": correct / graded, "low": low, "high": high}
