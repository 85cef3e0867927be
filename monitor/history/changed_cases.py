"""What each side of a comparison answered to the cases that were lost or gained."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from monitor.domain.comparison import MovedCase
from monitor.domain.result import Result
from monitor.history.paging import Page, page_of_list
from monitor.store import results
from monitor.store.database import Connection

CASES_A_PAGE = 20


class ChangedCase(NamedTuple):
    change: MovedCase
    a: Result
    b: Result
    blind: bool


def page_of_changes(
    connection: Connection, changes: Sequence[MovedCase], cursor: str | None, *, reveal: bool
) -> Page[ChangedCase]:
    page = page_of_list(changes, CASES_A_PAGE, cursor)
    wanted: defaultdict[str | None, set[str]] = defaultdict(set)
    for one in page.items:
        wanted[one.a_run].add(one.a_hash)
        wanted[one.b_run].add(one.case_hash)
    found: dict[tuple[str | None, str, bool | None], Result] = {
        (run_id, result.case_hash, result.correct): result
        for run_id, keys in wanted.items()
        if run_id
        for result in results.of_run(connection, run_id, keys)
    }
    cases = []
    for one in page.items:
        a = found.get((one.a_run, one.a_hash, one.a > one.b))
        b = found.get((one.b_run, one.case_hash, one.b > one.a))
        if a and b:  # unless it was regraded just now
            blind = a.blind or b.blind  # one side's text would give the other's away
            a, b = (replace(side, blind=blind).as_shown(reveal=reveal) for side in (a, b))
            cases.append(ChangedCase(one, a, b, blind))
    return Page(items=cases, next=page.next)
