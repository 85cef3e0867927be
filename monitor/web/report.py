"""A comparison as one HTML file, for whoever signs off a switch. It holds no blind text."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.clock import now
from monitor.domain.comparison import Comparison, MovedCase
from monitor.domain.metrics import MEASURES
from monitor.history.changed_cases import ChangedCase, with_answers
from monitor.history.scorecards import COMPARED
from monitor.running.gate import LimitCheck
from monitor.store.database import Connection
from monitor.web.render import TEMPLATES

FALLEN_SHOWN, RISEN_SHOWN = 5, 2  # for accuracy and for each score
TITLES = {
    "safe": "Safe to switch",
    "unsafe": "Not safe to switch",
    "undecided": "Not yet decided",
    "worse": "The candidate is worse",
    "better": "The candidate is better",
    "inconclusive": "No difference is shown",
    "incomparable": "These cannot be compared",
    "broken": "The candidate breaks a limit",
}


class Examples(NamedTuple):
    direction: str
    measure: str
    total: int
    cases: list[ChangedCase]


def html_report(
    connection: Connection, comparison: Comparison, volume: int, limits: Sequence[LimitCheck] = ()
) -> str:
    """`volume` is the number of requests a month."""
    outcome = _outcome(comparison, limits)
    sides = comparison.figures_a, comparison.figures_b
    latencies = [MEASURES[name] for name in COMPARED if MEASURES[name].metric == "latency"]
    return TEMPLATES.get_template("report.html").render(
        comparison=comparison,
        outcome=outcome,
        title=TITLES[outcome],
        limits=limits,
        latencies={one.name: [side.get(one.name) for side in sides] for one in latencies},
        costs=[side.get("cost_per_case_usd") for side in sides],
        volume=volume,
        examples=_examples(connection, comparison),
        written_at=now(),
    )


def _outcome(comparison: Comparison, limits: Sequence[LimitCheck]) -> str:
    if any(check.state == "broken" for check in limits):
        return "broken"
    if comparison.decision:
        return comparison.decision
    return comparison.verdict if comparison.comparable else "incomparable"


def _examples(connection: Connection, comparison: Comparison) -> list[Examples]:
    """Falls come first. A case is shown once, though it may have moved in several measures."""
    lists = [("fell", one, one.fallen_cases, FALLEN_SHOWN) for one in comparison.qualities]
    lists += [("rose", one, one.risen_cases, RISEN_SHOWN) for one in comparison.qualities]
    found, shown = [], set[str]()
    for direction, quality, moved, most in lists:
        if moved:
            cases = _not_blind(
                connection, [one for one in moved if one.case_hash not in shown], most
            )
            shown |= {one.change.case_hash for one in cases}
            found.append(Examples(direction, quality.title, len(moved), cases))
    return found


def _not_blind(connection: Connection, moved: Sequence[MovedCase], most: int) -> list[ChangedCase]:
    found: list[ChangedCase] = []
    for start in range(0, len(moved), most):
        cases = with_answers(connection, moved[start : start + most], reveal=False)
        found += [one for one in cases if not one.blind]
        if len(found) >= most:
            break
    return found[:most]
