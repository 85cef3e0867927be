"""Whether B can replace A: the decision at a margin, its reasons and what would settle it."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.comparison import Decision, MarginCheck, Scorecard, Switch
from monitor.domain.metrics import Measure
from monitor.errors import InputError
from monitor.formats import count, shorten
from monitor.history.margin import (
    MOST_CASES,
    Losses,
    decide,
    fewest_cases,
    loss_bounds,
    more_cases,
    more_runs,
)
from monitor.history.pairing import MIN_PAIRED, Pair, graded_on_both, means_of

SMALLEST_MARGIN = 0.001  # points; even this takes 300,000 cases
GRADE_ALIKE = "To settle it, grade the same cases in the same way on both sides."


def read_margin(written: str | None) -> float | None:
    """Return a margin in points, or None if none was given."""
    if written is None:
        return None
    try:
        points = float(written)
    except ValueError:
        points = 0
    if not SMALLEST_MARGIN <= points <= 100:
        raise InputError(
            f"the margin must be a number of points from {SMALLEST_MARGIN} to 100, such as 2, "
            f"not '{shorten(written, 40)}'"
        )
    return points


def weigh_switch(
    a: Scorecard,
    b: Scorecard,
    shared: Sequence[Pair],
    measures: Sequence[Measure],
    points: float,
    *,
    comparable: bool,
) -> Switch:
    if not comparable or a.other_judge(b):
        switch = Switch(decision="undecided", margin_points=points)
        switch.summary = [_headline(switch), GRADE_ALIKE]
        return switch
    margin, checks, tested = points / 100, [], []
    for measure in measures:
        if obstacle := _obstacle(a, b, shared, measure):
            checks.append(
                MarginCheck(measure=measure.topic, decision="undecided", summary=obstacle)
            )
        else:
            losses, missed = _losses(a, b, shared, measure)
            checks.append(_check(measure, losses, missed, margin, len(measures)))
            tested.append(losses)
    switch = Switch(decision=_overall(checks), margin_points=points, checks=checks)
    switch.summary = [_headline(switch), *(check.summary for check in checks)]
    if switch.decision == "undecided" and len(tested) < len(measures):
        switch.summary.append(GRADE_ALIKE)
    elif switch.decision == "undecided":
        switch.more_cases = more_cases(tested, len(shared), margin)
        switch.more_runs = more_runs(tested, (len(a.runs), len(b.runs)), margin)
        switch.summary += _advice(switch, tested)
    return switch


def _obstacle(a: Scorecard, b: Scorecard, shared: Sequence[Pair], measure: Measure) -> str | None:
    """Say why the measure cannot be tested, if so."""
    in_a, in_b = (sum(bool(one.of(measure)) for one in side.cases.values()) for side in (a, b))
    if not (in_a and in_b):
        return f"{measure.heading} is undecided: only {'A' if in_a else 'B'} has it."
    paired, cases = len(graded_on_both(shared, measure)), max(in_a, in_b)
    if paired < MIN_PAIRED * cases:
        return (
            f"{measure.heading} is undecided: only {paired} of {cases} cases have it on both "
            f"sides, under {MIN_PAIRED:.0%}."
        )
    return None


def _losses(
    a: Scorecard, b: Scorecard, shared: Sequence[Pair], measure: Measure
) -> tuple[Losses, int]:
    """Return them with the number of B's results that have no grade where A has one."""
    assert b.results  # only A can be a file
    asked, at_worst, missed = b.results.counts(), [], 0
    for pair in shared:
        if old := pair.old.of(measure):
            new = pair.new.of(measure)
            at_worst.append(old.mean - (new.mean * new.graded / asked[pair.key] if new else 0))
            missed += asked[pair.key] - (new.graded if new else 0)
    if not (a.evalset_pin and b.evalset_pin):  # a file may leave out the cases that failed to run
        absent = a.cases.keys() - {pair.old_key for pair in shared}
        left_out = [old.mean for key in absent if (old := a.cases[key].of(measure))]
        at_worst, missed = at_worst + sorted(left_out), missed + len(left_out)
    old_means, new_means = means_of(graded_on_both(shared, measure), measure)
    return Losses(old_means, new_means, np.array(at_worst)), missed


def _check(
    measure: Measure, losses: Losses, missed: int, margin: float, measures: int
) -> MarginCheck:
    decision = decide(losses, margin, measures)
    least, most = loss_bounds(losses, measures)
    loss = float(losses.paired.mean())
    seen = f"B is {100 * abs(loss):.1f} points {'lower' if loss > 0 else 'higher'}"
    if abs(loss) < 0.0005:
        seen = "B is level with A"
    reach = {
        "safe": f"the true loss is at most {_size(max(most, 0), margin)}",
        "unsafe": f"the true loss is at least {_size(least, margin)}",
        "undecided": f"the true loss may be as much as {_size(most, margin)}",
    }[decision]
    summary = f"{measure.heading} is {decision}: {seen} on {count(len(losses.paired), 'case')}"
    summary += f", and {reach}."
    if missed and decision != "unsafe":
        summary += f" That counts 0 for {count(missed, 'result')} of B with no grade."
    return MarginCheck(
        measure=measure.topic,
        decision=decision,
        loss=loss,
        least_loss=least,
        most_loss=most,
        missed=missed,
        summary=summary,
    )


def _overall(checks: Sequence[MarginCheck]) -> Decision:
    decisions = {check.decision for check in checks}
    if "unsafe" in decisions:
        return "unsafe"
    return "safe" if decisions == {"safe"} else "undecided"


def _headline(switch: Switch) -> str:
    margin = switch.margin
    return {
        "safe": f"Safe to switch: B is shown to lose less than {margin} against A.",
        "unsafe": f"Unsafe to switch: B is shown to lose more than {margin} against A.",
        "undecided": f"Undecided: the results do not show whether B is within {margin} of A.",
    }[switch.decision]


def _advice(switch: Switch, tested: Sequence[Losses]) -> list[str]:
    lines = []
    has_missed = any(check.missed for check in switch.checks)
    if has_missed:
        lines.append("First mend what left B's results without a grade, and run it again.")
    if switch.more_cases:
        lines.append(f"About {switch.more_cases:,} more cases would probably settle it.")
    elif not has_missed:
        lines.append(
            f"The loss seen is so near the margin that, if it is the true one, even {MOST_CASES:,} "
            "more cases would not settle it. Choose another margin, or decide on other grounds."
        )
    return [*lines, _advice_on_runs(switch, tested)]


def _advice_on_runs(switch: Switch, tested: Sequence[Losses]) -> str:
    if switch.more_runs:
        runs = f"{count(switch.more_runs, 'more run')} of each side would probably settle it"
        if any(one.a.noise is None and one.b.noise is None for one in tested):
            return (
                f"If the answers differ only by chance, {runs}. No case was asked twice, so run "
                "each side once more to find out."
            )
        return f"About {runs}."
    fewest = fewest_cases(switch.margin_points / 100)
    if any(len(one.at_worst) < fewest for one in tested):
        return (
            f"More runs cannot show that an equal model is safe: this margin takes {fewest:,} "
            "cases even if none differs."
        )
    return "More runs would probably not settle it, since they say nothing of other cases."


def _size(loss: float, margin: float) -> str:
    """With as many digits as it takes to tell the loss from the margin."""
    digits = 1
    while digits < 4 and abs(loss - margin) < 10 ** -(digits + 2):
        digits += 1
    return f"{100 * loss:.{digits}f} points"
