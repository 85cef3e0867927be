"""Which monitor's model to use, weighing categories by the user's own traffic."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import Literal

import numpy as np
from pydantic import Field

from monitor.config.load import Config
from monitor.detection.effect import Z_95
from monitor.domain.comparison import CaseTally, Scorecard, measures_in
from monitor.domain.metrics import MEASURES
from monitor.domain.record import Record
from monitor.domain.run import Run, Verdict
from monitor.errors import NotFoundError
from monitor.formats import count
from monitor.history.destinations import Destination, destination_now, share_a_server
from monitor.history.overview import MonitorCondition, MonitorStatus, overview
from monitor.history.pairing import MIN_PAIRED
from monitor.history.run_names import current_runs
from monitor.history.scorecards import scorecard_of
from monitor.history.standing import is_imported, objection, state_of
from monitor.history.statistics import standard_error
from monitor.history.weights import read_limit, read_weights
from monitor.store import monitors
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

Role = Literal["use", "fallback"]


class Ranked(Record):
    monitor: str
    endpoint: str | None
    model: str | None
    model_version: str | None
    evalset: str | None
    evalset_pin: str | None
    verdict: Verdict | None  # of its last measured run
    state: MonitorCondition  # now, as in the overview
    imported: bool  # and so ranked, but never recommended
    runs: list[str]  # that its figures cover, newest first
    first_run_at: datetime
    last_run_at: datetime
    categories: list[str]
    latency_p95_ms: float | None
    cost_per_correct_usd: float | None
    cost_per_case_usd: float | None
    excluded: str | None  # why it has no rank
    group: int = 0  # monitors on one eval set share a number
    rank: int | None = None
    score: float | None = None  # the mean of each case's pass rate and scores
    accuracy: float | None = None  # this and `scores` have the same cases and weights
    scores: dict[str, float] = Field(default_factory=dict)
    cases: int = 0  # that the score covers
    cases_in_set: int = 0
    cases_withheld: int = 0  # that no score in the group covers, since this one has no grade
    gap: float | None = None  # to the best, with its 95% margin
    gap_margin: float | None = None
    within_noise: bool | None = None
    role: Role | None = None
    same_server_as: str | None = None  # the monitor to use, for which this is thus no fallback

    @property
    def is_recommendable(self) -> bool:
        return not (self.excluded or self.imported)


@dataclass(frozen=True)
class _Entrant:
    entry: Ranked
    card: Scorecard
    destination: Destination
    grades: dict[str, float]  # what each graded case counts for in the ranking, by hash

    @property
    def graded(self) -> set[str]:
        return set(self.grades)


def rank(
    connection: Connection,
    names: Sequence[str],
    written_weights: Sequence[str] = (),
    max_p95_ms: str | float | None = None,
    max_cost_per_correct_usd: str | float | None = None,
    config: Config | None = None,
) -> list[Ranked]:
    """Monitors are ranked against those on the same eval set (their `group`), best first."""
    limits = {
        "latency_p95_ms": read_limit(max_p95_ms, "latency"),
        "cost_per_correct_usd": read_limit(max_cost_per_correct_usd, "cost"),
    }
    statuses = {status.name: status for status in overview(connection)}
    named = list(dict.fromkeys(filter(None, map(str.strip, names))))
    groups: defaultdict[object, list[_Entrant]] = defaultdict(list)
    for name in named or sorted(statuses):
        status = statuses.get(name) or overview(connection, name)[0]  # which explains a wrong name
        if entrant := _entrant(connection, status, config):
            card = entrant.card
            # Imports may share their cases' ids, and yet be graded in other ways.
            groups[card.evalset_pin or frozenset([*card.cases, *measures_in(card)])].append(entrant)
        elif named:
            raise NotFoundError(f"{name} has no measured run")
    known = categories_of(one.entry for group in groups.values() for one in group)
    weights = read_weights(written_weights, known) if groups else {}
    for number, group in enumerate(groups.values(), 1):
        for one in group:
            one.entry.group = number
    return [entry for group in groups.values() for entry in _rank_group(group, weights, limits)]


def fallback_for(
    connection: Connection, broken: Run, metrics: Collection[str], config: Config
) -> Ranked | None:
    """The best that `rank` would recommend on another server, unless it is worse than `broken`.

    It must be as good in accuracy and in each score, and as quick or as cheap if that is among
    the `metrics` in trouble.
    """
    group = [
        entrant
        for status in overview(connection)
        if broken.evalset_pin and status.last_run
        if status.last_run.evalset_pin == broken.evalset_pin
        if (entrant := _entrant(connection, status, config))
        if entrant.card.evalset_pin == broken.evalset_pin
    ]
    cost = "cost_per_correct_usd" if broken.passed_or_failed else "cost_per_case_usd"
    limits = {
        name: MEASURES[name].stored(broken)
        for name in ("latency_p95_ms", cost)
        if MEASURES[name].metric in metrics
    }
    troubled = destination_now(monitors.get(connection, broken.monitor), config)
    troubled = troubled._replace(model=broken.model or broken.model_version)
    elsewhere = {
        one.entry.monitor
        for one in group
        if any(one.destination) and not share_a_server(one.destination, troubled)
    }
    for one in _rank_group(group, {}, limits) if group else ():
        if one.is_recommendable and one.monitor in elsewhere and _is_as_good(one, broken):
            return one
    return None


def _is_as_good(entry: Ranked, run: Run) -> bool:
    if not entry.score or (entry.accuracy or 0) < (run.accuracy or 0):
        return False
    # A run's scores are stored to six places.
    return all(entry.scores.get(name, 0) >= mean - 1e-6 for name, mean in run.scores.items())


def categories_of(entries: Iterable[Ranked]) -> list[str]:
    return sorted({name for entry in entries for name in entry.categories})


def caveat_of(group: Sequence[Ranked]) -> str | None:
    """What a group lacks, of a first choice and a fallback."""
    roles = {one.role for one in group}
    if "use" not in roles:
        return "None of these can be recommended now."
    if "fallback" not in roles and any(one.same_server_as for one in group):
        return "There is no fallback: one on the same server would go down with the first choice."
    return None


def coverage_of(group: Sequence[Ranked]) -> str:
    """Which cases a group's scores cover, and whose failures took any away."""
    first = group[0]
    causes = [
        f"{one.monitor} has no grade for {count(one.cases_withheld, 'case')}"
        for one in group
        if one.cases_withheld
    ]
    covered = f"Scores cover {first.cases:,} of {count(first.cases_in_set, 'case')}"
    if not causes and first.cases < first.cases_in_set:
        causes = ["the rest have no grade or no weight"]
    return f"{covered}, since {' and '.join(causes)}." if causes else f"{covered}."


def _entrant(
    connection: Connection, status: MonitorStatus, config: Config | None
) -> _Entrant | None:
    try:
        latest = current_runs(connection, RunFilter(status.name))
    except NotFoundError:
        return None
    card = scorecard_of(connection, latest, status.name)
    figures = card.figures.values if card.figures else {}
    today = destination_now(monitors.get(connection, status.name), config)
    is_unchanged = latest[0].asked(today.target, today.endpoint, today.model)
    entry = Ranked(
        monitor=status.name,
        endpoint=today.endpoint if is_unchanged else latest[0].endpoint,  # it may have a new name
        model=latest[0].model,
        model_version=card.model_version,
        evalset=latest[0].evalset,
        evalset_pin=card.evalset_pin,
        verdict=latest[0].verdict,
        state=state_of(status, config),
        imported=is_imported(status),
        runs=card.runs,
        first_run_at=latest[-1].time,
        last_run_at=latest[0].time,
        categories=sorted({one.category for one in card.cases.values() if one.category}),
        latency_p95_ms=figures.get("latency_p95_ms"),
        cost_per_correct_usd=figures.get("cost_per_correct_usd"),
        cost_per_case_usd=figures.get("cost_per_case_usd"),
        excluded=objection(connection, status, latest, today, config),
    )
    grades = {key: _grade(one) for key, one in card.cases.items() if one.graded or one.scores}
    return _Entrant(entry, card, today._replace(model=entry.model or entry.model_version), grades)


def _grade(case: CaseTally) -> float:
    """Its pass rate and each of its scores count alike."""
    means = [one.mean for one in case.scores.values()]
    return fmean([case.correct / case.graded, *means] if case.graded else means)


def _rank_group(
    group: Sequence[_Entrant], weights: Mapping[str, float], limits: Mapping[str, float | None]
) -> list[Ranked]:
    cases = {key: one.category for entrant in group for key, one in entrant.card.cases.items()}
    # Scaled, so that large weights cannot overflow. Without weights, all cases are one stratum.
    top = max(weights.values(), default=0)
    shares = {name: weight / top for name, weight in weights.items()} or {"": 1}
    strata = {key: (category or "") if weights else "" for key, category in cases.items()}
    strata = {key: name for key, name in strata.items() if shares.get(name)}
    common = _common_cases(group, set(strata))

    def weighed(values: Mapping[str, float]) -> tuple[float, float] | None:
        """The weighted mean of a value for each case, and its standard error."""
        rates: defaultdict[str, list[float]] = defaultdict(list)
        for key in sorted(common & values.keys()):
            rates[strata[key]].append(values[key])
        if not (total := sum(shares[name] for name in rates)):
            return None
        parts = [(shares[name] / total, np.array(own)) for name, own in rates.items()]
        error = math.hypot(*(share * standard_error(own) for share, own in parts))
        return float(sum(share * own.mean() for share, own in parts)), error

    for one in group:
        entry, scored = one.entry, weighed(one.grades)
        entry.score = scored[0] if scored else None
        for measure in measures_in(one.card):
            means = {
                key: own.mean for key, case in one.card.cases.items() if (own := case.of(measure))
            }
            if (found := weighed(means)) and measure.metric == "score":
                entry.scores[measure.name] = found[0]
            elif found:
                entry.accuracy = found[0]
        entry.cases, entry.cases_in_set = len(common & one.graded), len(cases)
        why = "no graded case to score" if strata else "none of its categories has a weight"
        no_score = None if scored else why
        entry.excluded = entry.excluded or no_score or _over_a_limit(entry, limits)
    best, *others = ordered = sorted(group, key=lambda one: _standing(one.entry))
    for one in others:
        gaps = {key: best.grades[key] - one.grades[key] for key in best.graded & one.graded}
        if gap := weighed(gaps):
            one.entry.gap, one.entry.gap_margin = gap[0], Z_95 * gap[1]
            one.entry.within_noise = abs(gap[0]) <= Z_95 * gap[1]
    entries = [one.entry for one in ordered]
    for place, entry in enumerate(entries, 1):
        entry.rank = None if entry.excluded else place
    _give_roles([one for one in ordered if one.entry.is_recommendable])
    return entries


def _standing(entry: Ranked) -> tuple[bool, float, str]:
    """The best sorts first."""
    score = round(entry.score or 0, 9)  # equal means may differ by a hair
    return bool(entry.excluded), -score, entry.monitor


def _common_cases(group: Sequence[_Entrant], wanted: set[str]) -> set[str]:
    """Those that all in the running have graded, or a model that skips the hard ones would lead.

    One that lacks too many is excluded instead. An excluded one takes no case from the others.
    """
    running = [one for one in group if not one.entry.excluded]
    gradable = {key for one in running or group for key in one.graded & wanted}
    common = set(gradable)
    for one in running:
        if (graded := len(gradable & one.graded)) < MIN_PAIRED * len(gradable):
            one.entry.excluded = f"only {graded:,} of {count(len(gradable), 'case')} were graded"
        else:
            one.entry.cases_withheld = len(gradable) - graded
            common &= one.graded
    return common


def _over_a_limit(entry: Ranked, limits: Mapping[str, float | None]) -> str | None:
    for name, limit in limits.items():
        value = getattr(entry, name)
        if limit is not None and (value is None or value > limit):
            state = "unknown" if value is None else "over the limit"
            return f"its {MEASURES[name].title} is {state}"
    return None


def _give_roles(usable: Sequence[_Entrant]) -> None:
    if not usable:
        return
    first, *rest = usable
    first.entry.role = "use"
    for one in rest:
        if share_a_server(one.destination, first.destination):
            one.entry.same_server_as = first.entry.monitor
    if fallback := next((one.entry for one in rest if not one.entry.same_server_as), None):
        fallback.role = "fallback"
