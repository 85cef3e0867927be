"""Which monitor's model to use, weighing categories by the user's own traffic."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sqlalchemy import Connection

from monitor.detection.effect import Z_95
from monitor.errors import InputError, NotFoundError, suggest
from monitor.history.sides import Side, current_runs, side_of
from monitor.history.statistics import standard_error
from monitor.history.versions import profile
from monitor.store import monitors

Document = dict[str, Any]


def read_weights(written: Sequence[str]) -> dict[str, float]:
    """From `category=weight`, one or several to an entry."""
    weights = {}
    for entry in (part for text in written for part in text.split(",")):
        name, _, number = entry.rpartition("=")
        with suppress(ValueError):
            weights[name.strip()] = float(number.strip().removesuffix("%"))
        if not name or not 0 <= weights.get(name.strip(), -1) < math.inf:
            raise InputError(f"'{entry}' is not a weight; write it like reasoning=3")
    if weights and not any(weights.values()):
        raise InputError("at least one weight must be above 0")
    return weights


def rank(
    connection: Connection,
    names: Sequence[str],
    weights: Mapping[str, float],
    max_p95_ms: float | None = None,
    max_cost_per_correct_usd: float | None = None,
) -> list[Document]:
    """Monitors are ranked against those on the same eval set (their `group`), best first."""
    groups: defaultdict[object, list[tuple[Side, Document]]] = defaultdict(list)
    for name in names or [row.name for row in monitors.every(connection)]:
        try:
            latest = current_runs(connection, name)
        except NotFoundError:
            if names:
                raise
            continue
        side, figures = side_of(connection, latest, name), profile(latest)
        entry = {
            key: latest[0]._mapping[key]
            for key in ("monitor", "model_version", "evalset", "evalset_pin", "verdict")
        }
        limits = {"latency_p95_ms": max_p95_ms, "cost_per_correct_usd": max_cost_per_correct_usd}
        entry |= {key: figures[key] for key in limits} | {"excluded": _exclusion(figures, limits)}
        groups[side.evalset_pin or frozenset(side.cases)].append((side, entry))
    known = {
        score.category or "" for group in groups.values() for score in group[0][0].cases.values()
    }
    if unknown := sorted(weights.keys() - known):
        raise InputError(f"there is no category '{unknown[0]}'{suggest(unknown[0], known - {''})}")
    return [
        entry | {"group": number}
        for number, group in enumerate(groups.values(), 1)
        for entry in _rank_group(group, weights)
    ]


def _exclusion(figures: Document, limits: Mapping[str, float | None]) -> str | None:
    for name, limit in limits.items():
        if limit is not None and (figures[name] is None or figures[name] > limit):
            return f"{name} is {'unknown' if figures[name] is None else 'over the limit'}"
    return None


def _rank_group(group: list[tuple[Side, Document]], weights: Mapping[str, float]) -> list[Document]:
    # Only cases that all have graded, or a model that skips the hard ones would lead.
    strata: defaultdict[str | None, list[str]] = defaultdict(list)
    for key, score in group[0][0].cases.items():
        if all(key in side.cases and side.cases[key].graded for side, _ in group):
            strata[score.category if weights else None].append(key)
    shares = {name: weights.get(name or "", 0) if weights else 1 for name in strata}
    if not (total := sum(shares.values())):
        return []
    rates = {
        side.label: {
            name: np.array([side.cases[key].correct / side.cases[key].graded for key in keys])
            for name, keys in strata.items()
        }
        for side, _ in group
    }
    entries: list[Document] = [
        entry
        | {
            "score": sum(shares[name] * own.mean() for name, own in rates[side.label].items())
            / total
        }
        for side, entry in group
    ]
    entries.sort(key=lambda entry: (entry["excluded"] is not None, -entry["score"]))
    best = entries[0]
    for place, entry in enumerate(entries, 1):
        own, leader = rates[entry["monitor"]], rates[best["monitor"]]
        errors = (
            shares[name] / total * standard_error(own[name] - leader[name]) for name in strata
        )
        gap, margin = float(best["score"] - entry["score"]), Z_95 * math.hypot(*errors)
        entry |= {
            "rank": None if entry["excluded"] else place,
            "score": float(entry["score"]),
            "cases": sum(len(keys) for name, keys in strata.items() if shares[name]),
            "gap": None if entry is best else gap,
            "gap_margin": None if entry is best else margin,
            "within_noise": None if entry is best else abs(gap) <= margin,
            "role": None,
        }
    usable = [one for one in entries if not one["excluded"] and one["verdict"] != "regressed"]
    for entry, role in zip(usable, ("use", "fallback"), strict=False):
        entry["role"] = role
    return entries
