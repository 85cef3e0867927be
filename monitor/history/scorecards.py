"""One side of a comparison: each case's score over some runs."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.domain.columns import STATUS_CODES, Columns, row_means, row_quantiles
from monitor.domain.comparison import CaseScore, PooledMeasures, PooledResults, Scorecard
from monitor.domain.metrics import MEASURES
from monitor.domain.run import Run
from monitor.errors import InputError
from monitor.files import read_text
from monitor.history.run_names import runs_named
from monitor.store import results
from monitor.store.database import Connection

COMPARED = (
    *("latency_p50_ms", "latency_p95_ms", "ttft_p50_ms", "output_tokens", "reasoning_tokens"),
    *("cost_per_case_usd", "cost_per_correct_usd"),
)
SOURCES = tuple(dict.fromkeys(MEASURES[name].source for name in COMPARED))
FIELDS = ("case_hash", "case", "category", "status", "correct", *SOURCES)


def find_scorecard(connection: Connection, name: str, monitor: str | None = None) -> Scorecard:
    named = runs_named(connection, name, monitor)
    return scorecard_of(connection, named.runs, named.label)


def scorecard_of(connection: Connection, chosen: Sequence[Run], label: str) -> Scorecard:
    """Of the cases in the first run, which is the latest."""
    latest = chosen[0]
    parts = [results.columns(connection, run.id, FIELDS) for run in chosen]
    pooled, newest = _pool(parts), parts[0]
    names = zip(newest["case"], newest["category"], strict=True)
    scores = _scores(pooled, dict(zip(newest["case_hash"], names, strict=True)))
    taken = scores.keys() - pooled.unsupported()
    return Scorecard(
        label=label,
        monitor=latest.monitor,
        model_version=latest.model_version,
        evalset_pin=latest.evalset_pin,
        setup=latest.setup,
        runs=[run.id for run in chosen],
        first_run_at=chosen[-1].started_at,
        last_run_at=latest.started_at,
        figures=PooledMeasures(cases=len(taken), values=figures_of(pooled.of_cases(taken))),
        cases=scores,
    ).with_results(pooled)


def figures_of(columns: Columns) -> dict[str, float | None]:
    return {name: MEASURES[name].of(columns) for name in COMPARED}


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
    columns = Columns(
        status=np.array([STATUS_CODES[one] for one in whole["status"]], np.int8)[kept],
        correct=np.array([-1 if one is None else one for one in whole["correct"]], np.int8)[kept],
        measures={name: np.array(whole[name], np.float64)[kept] for name in SOURCES},
    )
    return PooledResults(columns, places, case[kept], run[kept])


def _scores(
    pooled: PooledResults, names: dict[str, tuple[str, str | None]]
) -> dict[str, CaseScore]:
    """From each case's graded results, which are laid out as a row for each case."""
    graded = np.flatnonzero(pooled.columns.correct >= 0)
    graded = graded[np.argsort(pooled.case[graded], kind="stable")]
    rows = pooled.case[graded]
    counts = np.bincount(rows, minlength=len(names))
    cells = rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    passes = np.bincount(rows[pooled.columns.correct[graded] == 1], minlength=len(names))
    fields: dict[str, list[Any]] = {"graded": counts.tolist(), "correct": passes.tolist()}
    for source in SOURCES:
        matrix = np.full((len(names), counts.max(initial=1)), np.nan)
        matrix[cells] = pooled.columns.measures[source][graded]
        usual = row_quantiles(matrix, 0.5) if source == "latency_ms" else row_means(matrix)
        fields[source] = [None if math.isnan(value) else value for value in usual.tolist()]
    return {
        key: CaseScore(case=case, category=category, **{f: own[at] for f, own in fields.items()})
        for at, (key, (case, category)) in enumerate(names.items())
    }
