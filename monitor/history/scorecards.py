"""One side of a comparison: each case's grades over some runs."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.domain.columns import (
    UNSUPPORTED,
    Columns,
    Floats,
    row_means,
    row_quantiles,
)
from monitor.domain.comparison import CaseTally, MeanGrade, PooledMeasures, PooledResults, Scorecard
from monitor.domain.metrics import MEASURES
from monitor.domain.run import Run
from monitor.errors import InputError
from monitor.files import read_text
from monitor.history.run_names import runs_named
from monitor.store import incidents, results
from monitor.store.database import Connection

COMPARED = (
    *("latency_p50_ms", "latency_p95_ms", "ttft_p50_ms", "output_tokens", "reasoning_tokens"),
    *("cost_per_case_usd", "cost_per_correct_usd"),
)
SOURCES = tuple(dict.fromkeys(MEASURES[name].source for name in COMPARED))
FIELDS = ("case_hash", "case", "category", "blind", "status", "correct", "scores", *SOURCES)


def find_scorecard(connection: Connection, name: str, monitor: str | None = None) -> Scorecard:
    named = runs_named(connection, name, monitor)
    return scorecard_of(connection, named.runs, named.label)


def scorecard_of(connection: Connection, chosen: Sequence[Run], label: str) -> Scorecard:
    """Of the cases in the first run, which is the latest."""
    latest = chosen[0]
    parts = [results.columns(connection, run.id, FIELDS) for run in chosen]
    pooled, newest = _pool(parts), parts[0]
    tallies = _tallies(pooled, newest)
    taken = tallies.keys() - pooled.unsupported()
    drifts = incidents.judge_drifts(connection, latest.monitor)
    # A copy has its original's time, and grades that are taken to be from after the last drift.
    times = [max([run.time, *drifts]) if run.purpose == "rejudged" else run.time for run in chosen]
    return Scorecard(
        label=label,
        monitor=latest.monitor,
        model_version=latest.model_version,
        evalset_pin=latest.evalset_pin,
        setup=latest.setup,
        runs=[run.id for run in chosen],
        judges=sorted({run.judge_model for run in chosen if run.judge_model}),
        graded_between=(min(times), max(times)),
        judge_drifts=drifts,
        first_run_at=chosen[-1].started_at,
        last_run_at=latest.started_at,
        figures=PooledMeasures(cases=len(taken), values=figures_of(pooled.of_cases(taken))),
        cases=tallies,
    ).with_results(pooled)


def figures_of(columns: Columns, names: Sequence[str] = COMPARED) -> dict[str, float | None]:
    """The speed and cost of any set of runs: worked out as for one run, over all their results."""
    taken = columns.where(columns.status != UNSUPPORTED)
    return {name: MEASURES[name].of(taken) for name in names}


def read_scorecard(path: Path) -> Scorecard:
    try:
        return Scorecard.model_validate_json(read_text(path))
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = ": ".join(filter(None, (".".join(map(str, error["loc"])), error["msg"])))
        raise InputError(f"not a file from `driftbell baseline export` ({cause})", path) from None


def _pool(parts: Sequence[dict[str, Sequence[Any]]]) -> PooledResults:
    whole = {name: list(chain.from_iterable(part[name] for part in parts)) for name in FIELDS}
    places = {key: at for at, key in enumerate(dict.fromkeys(parts[0]["case_hash"]))}
    case = np.array([places.get(key, -1) for key in whole["case_hash"]], int)
    run = np.repeat(np.arange(len(parts)), [len(part["case_hash"]) for part in parts])
    kept = case >= 0
    columns = Columns.of_fields(whole, SOURCES).where(kept)
    return PooledResults(columns, places, case[kept], run[kept])


def _tallies(pooled: PooledResults, newest: dict[str, Sequence[Any]]) -> dict[str, CaseTally]:
    """From each case's graded results, which are laid out as a row for each case."""
    columns, cases = pooled.columns, len(pooled.places)
    graded = np.flatnonzero(columns.graded)
    graded = graded[np.argsort(pooled.case[graded], kind="stable")]
    rows = pooled.case[graded]
    counts = np.bincount(rows, minlength=cases)
    cells = rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]

    def by_case(values: Floats) -> Floats:
        matrix = np.full((cases, counts.max(initial=1)), np.nan)
        matrix[cells] = values[graded]
        return matrix

    fields: dict[str, list[Any]] = {
        "graded": np.bincount(pooled.case[columns.correct >= 0], minlength=cases).tolist(),
        "correct": np.bincount(pooled.case[columns.correct == 1], minlength=cases).tolist(),
        "scores": [{} for _ in range(cases)],
    }
    for source in SOURCES:
        matrix = by_case(columns.measures[source])
        usual = row_quantiles(matrix, 0.5) if source == "latency_ms" else row_means(matrix)
        fields[source] = [None if math.isnan(value) else value for value in usual.tolist()]
    for name, values in columns.scores.items():
        for at, grades in _mean_grades(by_case(values)).items():
            fields["scores"][at][name] = grades
    row_of = {key: row for row, key in enumerate(newest["case_hash"])}
    for name in ("case", "category", "blind"):
        fields[name] = [newest[name][row_of[key]] for key in pooled.places]
    return {
        key: CaseTally(**{name: own[at] for name, own in fields.items()})
        for key, at in pooled.places.items()
    }


def _mean_grades(matrix: Floats) -> dict[int, MeanGrade]:
    """By row, for the rows that have any."""
    counts, means = (~np.isnan(matrix)).sum(1), row_means(matrix)
    variances = row_means((matrix - means[:, None]) ** 2)
    return {
        at: MeanGrade(int(counts[at]), float(means[at]), float(variances[at]))
        for at in np.flatnonzero(counts).tolist()
    }
