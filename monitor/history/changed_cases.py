"""What each side of a comparison answered to the cases that fell or rose."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.domain.columns import Columns
from monitor.domain.comparison import MovedCase
from monitor.domain.result import Result
from monitor.history.paging import Page, page_of_list
from monitor.store import results
from monitor.store.database import Connection

CASES_A_PAGE = 20


class ChangedCase(NamedTuple):
    change: MovedCase
    a: Result | None  # a baseline file holds no answers
    b: Result
    blind: bool


def page_of_changes(
    connection: Connection, changes: Sequence[MovedCase], cursor: str | None, *, reveal: bool
) -> Page[ChangedCase]:
    page = page_of_list(changes, CASES_A_PAGE, cursor)
    return Page(items=with_answers(connection, page.items, reveal=reveal), next=page.next)


def with_answers(
    connection: Connection, changes: Sequence[MovedCase], *, reveal: bool
) -> list[ChangedCase]:
    wanted: defaultdict[str | None, set[str]] = defaultdict(set)
    for one in changes:
        wanted[one.a_run].add(one.a_hash)
        wanted[one.b_run].add(one.case_hash)
    repeats: defaultdict[tuple[str | None, str], list[Result]] = defaultdict(list)
    for run_id, keys in wanted.items():
        for result in results.of_run(connection, run_id, keys) if run_id else ():
            repeats[run_id, result.case_hash].append(result)
    cases = []
    for one in changes:
        a = _extreme(repeats[one.a_run, one.a_hash], one.source, highest=one.a > one.b)
        b = _extreme(repeats[one.b_run, one.case_hash], one.source, highest=one.b > one.a)
        if not b or (one.a_run and not a):  # it was regraded just now
            continue
        # One side's text would give the other's away.
        blind = one.blind or b.blind or bool(a and a.blind)
        a = a and replace(a, blind=blind).as_shown(reveal=reveal)
        cases.append(ChangedCase(one, a, replace(b, blind=blind).as_shown(reveal=reveal), blind))
    return cases


def _extreme(repeats: Sequence[Result], source: str, *, highest: bool) -> Result | None:
    """Return the repeat that best shows the change."""
    values = Columns.of(repeats).values(source)
    if np.isnan(values).all():
        return None
    return repeats[int(np.nanargmax(values) if highest else np.nanargmin(values))]
