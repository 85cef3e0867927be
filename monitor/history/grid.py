"""Which cases broke, and how their answers changed."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, Row

from monitor.history.documents import result_document
from monitor.history.filters import measured
from monitor.store import results, runs

Document = dict[str, Any]

GRID_RUNS, GRID_RESULTS, GRID_CASES = 30, 6000, 40
EDGE_RUNS = 6
SHOWN_ANSWERS = 20


def case_grid(connection: Connection, latest_first: Sequence[Row[Any]]) -> Document:
    """Pass rates by case and run, oldest run first. Cases that fell the most come first."""
    size = (latest_first[0].cases or 1) * (latest_first[0].repeats or 1)
    chosen = latest_first[: max(min(GRID_RUNS, GRID_RESULTS // size), 4)][::-1]
    grades: defaultdict[str, defaultdict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for run_id, case_id, correct in results.grades(connection, [run.id for run in chosen]):
        if correct is not None:
            grades[case_id][run_id].append(correct)
    rows: list[Document] = []
    for case_id, by_run in grades.items():
        cells = [sum(own) / len(own) if (own := by_run.get(run.id)) else None for run in chosen]
        known = [cell for cell in cells if cell is not None]
        if 0 < sum(known) < len(known):
            rows.append({"case": case_id, "cells": cells, "fall": _fall(known)})
    rows.sort(key=lambda row: (-row["fall"], row["case"]))
    return {"runs": chosen, "rows": rows[:GRID_CASES], "varying": len(rows), "cases": len(grades)}


def _fall(rates: Sequence[float]) -> float:
    """Highest for a case that passed steadily and then failed several times in a row."""
    first = next(at for at, rate in enumerate(rates) if rate < 1)
    return fmean(rates) * first * (1 - fmean(rates[first : first + EDGE_RUNS]))


def before_and_after(connection: Connection, incident: Row[Any], *, reveal: bool) -> list[Document]:
    """For each broken case, its last answer before the change and a failing one after."""
    keys = [case["key"] for case in incident.evidence["broken_cases"]]
    if not keys or not incident.since_run:
        return []
    began = runs.get(connection, incident.since_run).started_at
    which = measured(runs.RunFilter(incident.monitor, until=began))
    earlier = runs.page(connection, which, 3, columns=["id"])
    which = measured(runs.RunFilter(incident.monitor, since=began))
    later = runs.page(connection, which, 2 * EDGE_RUNS, oldest_first=True, columns=["id"])
    sides: list[dict[str, Document]] = [{}, {}]
    for side, some, wanted in zip(sides, (earlier, later), (True, False), strict=True):
        for run in some:
            for row in results.of_run(connection, run.id, [key for key in keys if key not in side]):
                if bool(row.correct) == wanted:
                    side[row.case_hash] = result_document(row, reveal=reveal) | {"run": run.id}
    pairs: list[Document] = [
        {"before": sides[0].get(key), "after": sides[1][key]} for key in keys if key in sides[1]
    ]
    return sorted(pairs, key=lambda pair: not reveal and pair["after"]["blind"])[:SHOWN_ANSWERS]
