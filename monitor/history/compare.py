"""B against A, case by case."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.comparison import (
    SIGNIFICANT,
    CaseTally,
    CategoryComparison,
    Change,
    ComparedRuns,
    Comparison,
    Direction,
    MeasureChange,
    MovedCase,
    QualityComparison,
    Scorecard,
    measures_in,
)
from monitor.domain.metrics import MEASURES, Measure
from monitor.formats import count, growth, percent
from monitor.history.pairing import MIN_PAIRED, Pair, graded_on_both, means_of, pair_up
from monitor.history.scorecards import COMPARED, figures_of, find_scorecard
from monitor.history.statistics import interval, paired_p_value, standard_error
from monitor.history.switching import weigh_switch
from monitor.store.database import Connection

ERRORS_FOR_POWER = 2.8  # a drop of this many standard errors is seen four times in five
FEWEST_LOSSES = 6  # with fewer, not even all-one-way reaches p < 0.05
MOVED = 0.5  # of a case's pass rate, for it to count as lost or gained
SCORE_MOVED = 0.01  # of a case's score, for it to be listed
HAIR = 1e-9  # a mean of equal scores may be this far from them
LEADS = {"worse": "B is worse", "better": "B is better", "inconclusive": "Inconclusive"}


def compare_stored(
    connection: Connection,
    a: str,
    b: str,
    monitor: str | None,
    monitor_a: str | None = None,
    monitor_b: str | None = None,
    margin: float | None = None,
) -> Comparison:
    """A monitor says whose runs of a version are meant. `monitor` is for a side without its own."""
    return compare(
        find_scorecard(connection, a, monitor_a or monitor),
        find_scorecard(connection, b, monitor_b or monitor),
        margin,
    )


def compare(a: Scorecard, b: Scorecard, margin: float | None = None) -> Comparison:
    """With a `margin`, in points, also decide whether B can replace A."""
    shared, cases = pair_up(a, b), max(len(a.cases), len(b.cases))
    graded = {measure: graded_on_both(shared, measure) for measure in measures_in(a, b)}
    qualities = {one: _quality(a, b, pairs, one) for one, pairs in graded.items() if pairs}
    paired = len({pair.key for pairs in graded.values() for pair in pairs})
    # A case that timed out has no grade, but its wait counts.
    untaken_a, untaken_b = (one.results.unsupported() if one.results else set() for one in (a, b))
    timed = [pair for pair in shared if pair.old_key not in untaken_a and pair.key not in untaken_b]
    old = _figures(a, {pair.old_key for pair in timed})
    new = _figures(b, {pair.key for pair in timed})
    accuracy = qualities.get(MEASURES["accuracy"])
    comparison = Comparison(
        verdict="inconclusive",
        a=ComparedRuns(**dict(a)),
        b=ComparedRuns(**dict(b)),
        cases=cases,
        paired=paired,
        comparable=paired > 0 and paired >= MIN_PAIRED * cases,
        accuracy=Change(**dict(accuracy or ())),
        categories=accuracy.categories if accuracy else [],
        measured_cases=len(timed),
        measures=[
            found
            for name in COMPARED
            if (found := _measure(MEASURES[name], old.get(name), new.get(name)))
        ],
        lost_cases=accuracy.fallen_cases if accuracy else [],
        gained_cases=accuracy.risen_cases if accuracy else [],
        scores={one.name: one for one in qualities.values() if one.is_score},
        qualities=list(qualities.values()),
        figures_a=old,
        figures_b=new,
    )
    if comparison.comparable:
        comparison.verdict = _verdict(comparison.qualities)
    if margin is not None:
        switch = weigh_switch(a, b, shared, list(graded), margin, comparable=comparison.comparable)
        comparison.switch, comparison.decision = switch, switch.decision
    comparison.summary = _summary(comparison, [one for one in graded if one not in qualities])
    if comparison.comparable and new.keys() - old.keys():
        comparison.summary.append(
            "Latency is left out, since the baseline file has no percentiles for just these cases."
        )
    return comparison


def _verdict(qualities: Sequence[QualityComparison]) -> Direction:
    verdicts = {one.verdict_among(len(qualities)) for one in qualities}
    if "worse" in verdicts:
        return "worse"
    return "better" if "better" in verdicts else "inconclusive"


def _quality(
    a: Scorecard, b: Scorecard, pairs: Sequence[Pair], measure: Measure
) -> QualityComparison:
    categories = []
    for name in sorted({pair.new.category for pair in pairs if pair.new.category}):
        own = [pair for pair in pairs if pair.new.category == name]
        categories.append(CategoryComparison(name=name, **dict(_change(own, measure))))
    return QualityComparison(
        **dict(_change(pairs, measure)),
        name=measure.name,
        title=measure.heading,
        paired=len(pairs),
        categories=categories,
        fallen_cases=_moved_cases(a, b, pairs, measure, -1),
        risen_cases=_moved_cases(a, b, pairs, measure, 1),
        is_score=measure.metric == "score",
    )


def _moved_cases(
    a: Scorecard, b: Scorecard, pairs: Sequence[Pair], measure: Measure, sign: int
) -> list[MovedCase]:
    """Return those that rose if `sign` is 1, or fell if it is -1, the largest move first."""
    old, new = (side.means.tolist() for side in means_of(pairs, measure))
    old_runs, new_runs = _telling_runs(a, measure, -sign), _telling_runs(b, measure, sign)
    least = SCORE_MOVED - HAIR if measure.metric == "score" else MOVED
    moved = [
        MovedCase(
            case=pair.new.case,
            case_hash=pair.key,
            category=pair.new.category,
            a=before,
            b=after,
            a_run=old_runs.get(pair.old_key),
            b_run=new_runs.get(pair.key),
            a_hash=pair.old_key,
            source=measure.source,
            blind=pair.old.blind or pair.new.blind,
        )
        for pair, before, after in zip(pairs, old, new, strict=True)
        if sign * (after - before) >= least
    ]
    return sorted(moved, key=lambda one: -round(abs(one.b - one.a), 9))


def _telling_runs(side: Scorecard, measure: Measure, sign: int) -> dict[str, str]:
    """For each case, the latest run with a grade at or above its mean, or below for -1."""
    if not side.results:
        return {}
    grades = [
        side.cases[key].of(measure) if key in side.cases else None for key in side.results.places
    ]
    means = np.array([one.mean if one else np.nan for one in grades])
    beyond = sign * (side.results.columns.values(measure.source) - means[side.results.case])
    return {key: side.runs[at] for key, at in side.results.latest_runs(beyond >= -HAIR).items()}


def _change(pairs: Sequence[Pair], measure: Measure) -> Change:
    old, new = means_of(pairs, measure)
    changes = new.means - old.means
    change, error = float(changes.mean()), standard_error(changes)
    smallest = max(ERRORS_FOR_POWER * error, FEWEST_LOSSES / len(pairs))
    p_value = paired_p_value(old, new)
    low, high = interval(change, error, p_value)
    return Change(
        a=float(old.means.mean()),
        b=float(new.means.mean()),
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
    tallies = [one for key, one in side.cases.items() if key in keys and _graded_results(one)]
    weights, found = np.array([_graded_results(one) for one in tallies], float), {}
    passes = np.array([one.correct if one.graded else np.nan for one in tallies], float)
    for measure in (MEASURES[name] for name in COMPARED if MEASURES[name].summary == "mean"):
        means = np.array([getattr(one, measure.source) for one in tallies], float)
        found[measure.name] = measure.of_values(weights * means, passes if measure.per else weights)
    return found


def _graded_results(tally: CaseTally) -> int:
    return max([tally.graded, *(one.graded for one in tally.scores.values())])


def _measure(measure: Measure, old: float | None, new: float | None) -> MeasureChange | None:
    if old is None or new is None or not (old or new):
        return None
    return MeasureChange(
        name=measure.name,
        title=measure.heading,
        a=old,
        b=new,
        shown=[measure.show(old), measure.show(new), growth(old, new)],
    )


def _describe(side: ComparedRuns) -> str:
    version = side.model_version or "version unknown"
    facts = [
        name
        for kind, name in (("monitor", side.monitor), ("version", version))
        if side.label != f"{kind}:{name}"
    ]
    return f"{side.label} ({', '.join([*facts, side.period])})"


def _summary(comparison: Comparison, unpaired: Sequence[Measure]) -> list[str]:
    lines = [f"A: {_describe(comparison.a)}", f"B: {_describe(comparison.b)}"]
    if comparison.switch:
        lines += comparison.switch.summary
    if other_judge := comparison.a.other_judge(comparison.b):
        lines.append(other_judge)
    one_sided = [f"{one.heading} is left out: no case has it on both sides." for one in unpaired]
    if not comparison.comparable:
        paired = f"{comparison.paired} of {comparison.cases} cases"
        lines.append(f"Cannot compare: only {paired} are graded on both sides, under 80%.")
        return lines + one_sided if len(unpaired) > 1 else lines
    if not comparison.switch:
        lines += _verdict_lines(comparison) + one_sided
    elif comparison.verdict == "worse" and comparison.decision == "safe":
        lines.append("B is measurably worse than A, but within the margin.")
    elif comparison.verdict == "worse" and comparison.decision == "undecided":
        lines.append("B is measurably worse than A, but is not shown to be beyond the margin.")
    if len({comparison.a.evalset_pin, comparison.b.evalset_pin} - {None}) > 1:
        lines.append("The sides ran different eval sets, so only the cases they share count.")
    if len({comparison.a.setup, comparison.b.setup} - {None}) > 1:
        lines.append("The sides differ in their prompt, parameters or application too.")
        if comparison.a.label.startswith("version:"):
            lines[-1] += " To see the version's part alone, name runs from before that edit."
    return lines


def _verdict_lines(comparison: Comparison) -> list[str]:
    qualities, lead = comparison.qualities, LEADS[comparison.verdict]
    is_inconclusive = comparison.verdict == "inconclusive"
    caveat = " That is not evidence that they are the same." if is_inconclusive else ""
    if len(qualities) == 1:
        [only] = qualities
        title = f"{only.title} " if only.is_score else ""
        lines = [f"{lead}: {title}{_in_words(only, comparison.cases)}"]
        if is_inconclusive:  # luck can show a smaller drop, and this would contradict that verdict
            lines.append(
                f"The smallest drop that this comparison could see is {_reach(only)}.{caveat}"
            )
        return lines
    moved = [
        one.title for one in qualities if one.verdict_among(len(qualities)) == comparison.verdict
    ]
    lines = [f"{lead}: {', '.join(moved)}.{caveat}"]
    for one in qualities:
        lines.append(f"{one.title}: {_in_words(one, comparison.cases)}")
        if is_inconclusive:
            lines[-1] += f" The smallest drop that could be seen is {_reach(one)}."
    needed = f"{SIGNIFICANT / len(qualities):.2g}"
    return [*lines, f"With {count(len(qualities), 'measure')}, a verdict takes p under {needed}."]


def _in_words(quality: QualityComparison, cases: int) -> str:
    change, bounds, p_value = quality.shown
    return (
        f"{percent(quality.a)} -> {percent(quality.b)} on {quality.paired} of {cases} cases "
        f"({change} points, 95% interval {bounds}, p = {p_value})."
    )


def _reach(change: Change) -> str:
    smallest = change.smallest_drop
    return f"about {100 * smallest:.1f} points" if smallest else "none: there are too few cases"
