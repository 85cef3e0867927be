"""B against A, case by case."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.domain.comparison import (
    AccuracyChange,
    CaseScore,
    CategoryComparison,
    ComparedRuns,
    Comparison,
    MeasureChange,
    MovedCase,
    Scorecard,
)
from monitor.domain.metrics import MEASURES, Measure
from monitor.formats import percent
from monitor.history.scorecards import COMPARED, figures_of, find_scorecard
from monitor.history.statistics import exact_p_value, interval, standard_error
from monitor.store.database import Connection

MIN_PAIRED = 0.8
ERRORS_FOR_POWER = 2.8  # a drop of this many standard errors is seen four times in five
FEWEST_LOSSES = 6  # with fewer, not even all-one-way reaches p < 0.05
MOVED = 0.5  # of a case's pass rate, for it to count as lost or gained


class Pair(NamedTuple):
    old_key: str
    key: str
    old: CaseScore
    new: CaseScore

    @property
    def change(self) -> float:
        return self.new.rate - self.old.rate


def compare_stored(
    connection: Connection,
    a: str,
    b: str,
    monitor: str | None,
    monitor_a: str | None = None,
    monitor_b: str | None = None,
) -> Comparison:
    """A monitor says whose runs of a version are meant. `monitor` is for a side without its own."""
    return compare(
        find_scorecard(connection, a, monitor_a or monitor),
        find_scorecard(connection, b, monitor_b or monitor),
    )


def compare(a: Scorecard, b: Scorecard) -> Comparison:
    shared, cases = _pair_up(a, b), max(len(a.cases), len(b.cases))
    pairs = [pair for pair in shared if pair.old.graded and pair.new.graded]
    # A case that timed out has no grade, but its wait counts.
    untaken_a, untaken_b = (one.results.unsupported() if one.results else set() for one in (a, b))
    timed = [pair for pair in shared if pair.old_key not in untaken_a and pair.key not in untaken_b]
    old = _figures(a, {pair.old_key for pair in timed})
    new = _figures(b, {pair.key for pair in timed})
    accuracy = _accuracy(pairs)
    comparison = Comparison(
        verdict="inconclusive",
        a=ComparedRuns(**dict(a)),
        b=ComparedRuns(**dict(b)),
        cases=cases,
        paired=len(pairs),
        comparable=bool(pairs) and len(pairs) >= MIN_PAIRED * cases,
        accuracy=accuracy,
        categories=[
            CategoryComparison(
                name=name, **dict(_accuracy([pair for pair in pairs if pair.new.category == name]))
            )
            for name in sorted({pair.new.category for pair in pairs if pair.new.category})
        ],
        measured_cases=len(timed),
        measures=[
            found
            for name in COMPARED
            if (found := _measure(MEASURES[name], old.get(name), new.get(name)))
        ],
        lost_cases=_cases(a, b, [pair for pair in pairs if pair.change <= -MOVED], gained=False),
        gained_cases=_cases(a, b, [pair for pair in pairs if pair.change >= MOVED], gained=True),
    )
    if comparison.comparable:
        comparison.verdict = accuracy.verdict
    comparison.summary = _summary(comparison)
    if comparison.comparable and new.keys() - old.keys():
        comparison.summary.append(
            "Latency is left out, since the baseline file has no percentiles for just these cases."
        )
    return comparison


def _pair_up(a: Scorecard, b: Scorecard) -> list[Pair]:
    """By hash, or by id where one side was imported without hashes."""
    old_keys = {key: key for key in a.cases}
    if any(all(key == score.case for key, score in side.cases.items()) for side in (a, b)):
        by_id = {score.case: key for key, score in a.cases.items()}
        old_keys = {key: by_id[one.case] for key, one in b.cases.items() if one.case in by_id}
    return [
        Pair(old_keys[key], key, a.cases[old_keys[key]], new)
        for key, new in b.cases.items()
        if key in old_keys
    ]


def _cases(a: Scorecard, b: Scorecard, pairs: Sequence[Pair], *, gained: bool) -> list[MovedCase]:
    old_runs, new_runs = _latest_runs(a, passed=not gained), _latest_runs(b, passed=gained)
    return [
        MovedCase(
            case=new.case,
            case_hash=key,
            category=new.category,
            a=old.rate,
            b=new.rate,
            a_run=old_runs.get(old_key),
            b_run=new_runs.get(key),
            a_hash=old_key,
        )
        for old_key, key, old, new in pairs
    ]


def _latest_runs(side: Scorecard, *, passed: bool) -> dict[str, str]:
    if not side.results:
        return {}
    found = side.results.latest_runs(side.results.columns.correct == int(passed))
    return {key: side.runs[at] for key, at in found.items()}


def _accuracy(pairs: Sequence[Pair]) -> AccuracyChange:
    if not pairs:
        return AccuracyChange()
    counts = np.array(
        [(old.correct, old.graded, new.correct, new.graded) for _, _, old, new in pairs]
    ).T
    old, new = counts[0] / counts[1], counts[2] / counts[3]
    changes = new - old
    change, error = float(changes.mean()), standard_error(changes)
    smallest = max(ERRORS_FOR_POWER * error, FEWEST_LOSSES / len(pairs))
    p_value = exact_p_value(*counts)
    low, high = interval(change, error, p_value)
    return AccuracyChange(
        a=float(old.mean()),
        b=float(new.mean()),
        change=change,
        low=low,
        high=high,
        p_value=p_value,
        lost=int((changes <= -MOVED).sum()),
        gained=int((changes >= MOVED).sum()),
        smallest_drop=smallest if smallest <= 1 else None,
    )


def _figures(side: Scorecard, keys: set[str]) -> dict[str, float | None]:
    """Each measure over all the results of these cases."""
    if side.figures and side.figures.cases == len(keys):
        return side.figures.values
    if side.results:
        return figures_of(side.results.of_cases(keys))
    # A file has each case's means, which give a mean over any of its cases but no percentile.
    scores = [score for key, score in side.cases.items() if key in keys and score.graded]
    weights = np.array([score.graded for score in scores], float)
    rates, found = np.array([score.rate for score in scores]), {}
    for measure in (MEASURES[name] for name in COMPARED if MEASURES[name].summary == "mean"):
        means = np.array([getattr(score, measure.source) for score in scores], float)
        divisors = weights * rates if measure.per else weights
        found[measure.name] = measure.of_values(weights * means, divisors)
    return found


def _measure(measure: Measure, old: float | None, new: float | None) -> MeasureChange | None:
    if old is None or new is None or not (old or new):
        return None
    return MeasureChange(
        name=measure.name,
        title=measure.heading,
        a=old,
        b=new,
        shown=[measure.show(old), measure.show(new), f"{new / old - 1:+.0%}" if old else "-"],
    )


def _describe(side: ComparedRuns) -> str:
    version = side.model_version or "version unknown"
    facts = [
        name
        for kind, name in (("monitor", side.monitor), ("version", version))
        if side.label != f"{kind}:{name}"
    ]
    return f"{side.label} ({', '.join([*facts, side.period])})"


def _summary(comparison: Comparison) -> list[str]:
    accuracy, smallest = comparison.accuracy, comparison.accuracy.smallest_drop
    lines = [f"A: {_describe(comparison.a)}", f"B: {_describe(comparison.b)}"]
    paired = f"{comparison.paired} of {comparison.cases} cases"
    if not comparison.comparable:
        return [*lines, f"Cannot compare: only {paired} are graded on both sides, under 80%."]
    lead = {"worse": "B is worse", "better": "B is better", "inconclusive": "Inconclusive"}
    change, bounds, p_value = accuracy.shown
    lines.append(
        f"{lead[comparison.verdict]}: {percent(accuracy.a)} -> {percent(accuracy.b)} on "
        f"{paired} ({change} points, 95% interval {bounds}, p = {p_value})."
    )
    reach = f"about {100 * smallest:.1f} points" if smallest else "none: there are too few cases"
    caveat = " That is not evidence that they are the same."
    lines.append(
        f"The smallest drop that this comparison could see is {reach}."
        + (caveat if comparison.verdict == "inconclusive" else "")
    )
    if len({comparison.a.evalset_pin, comparison.b.evalset_pin} - {None}) > 1:
        lines.append("The sides ran different eval sets, so only the cases they share count.")
    return lines
