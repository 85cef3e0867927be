"""Holding back what was stored about a case before it became blind.

Old results are not rewritten: that would take minutes, and change the splits that their runs were
scored with. `IS_BLIND` finds them when they are read, also for the quotes in an alert.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, and_, exists, func, or_, select, update

from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.hashes import digest
from monitor.domain.result import HELD_BACK
from monitor.store.database import upsert
from monitor.store.tables import blind_cases, cases, grades, monitors, replies, runs

_run = runs.alias("own_run")
IS_BLIND = or_(
    replies.c.blind,
    exists()
    .where(_run.c.id == replies.c.run_id, blind_cases.c.monitor == _run.c.monitor)
    .where(blind_cases.c.hash.in_([replies.c.asked_hash, grades.c.case_hash]))
    .where(blind_cases.c.through_run >= replies.c.run_id)
    .correlate(replies, grades),
)
_OWN_GRADES = and_(*(grades.c[key] == replies.c[key] for key in ("run_id", "asked_hash", "repeat")))


def hold_back(connection: Connection, monitor: str, today: Sequence[Case]) -> None:
    """Given the monitor's cases as they are now. One lookup, unless its blind ones have changed."""
    blind = [case for case in today if case.blind]
    state = digest(sorted((case.hash, case.id) for case in blind))
    own_row = monitors.c.name == monitor
    if connection.scalar(select(monitors.c.blind_digest).where(own_row)) == state:
        return
    connection.execute(update(monitors).where(own_row).values(blind_digest=state))
    last_run = connection.scalar(select(func.max(runs.c.id)))
    if not blind or last_run is None:
        return
    hashes = {case.hash for case in blind} | _earlier_hashes(connection, monitor, today)
    through = {"through_run": int(last_run)}
    connection.execute(
        upsert(connection, blind_cases).on_conflict_do_update(
            index_elements=["monitor", "hash"], set_=through
        ),
        # In one order everywhere, so that two workers cannot deadlock.
        [{"monitor": monitor, "hash": key} | through for key in sorted(hashes)],
    )
    hold_back_problems(connection, monitor)


def _earlier_hashes(connection: Connection, monitor: str, today: Sequence[Case]) -> set[str]:
    """Of cases that were edited into a blind one: they had its id, or asked its question."""
    ids = {case.id for case in today if case.blind}
    questions = {_question(case.messages) for case in today if case.blind}
    current = {case.hash for case in today}
    query = select(runs.c.id, runs.c.setup, runs.c.evalset_pin).where(runs.c.monitor == monitor)
    by_size = connection.execute(query.order_by(func.coalesce(runs.c.cases, 0), runs.c.id))
    fullest = {(setup, pin): run_id for run_id, setup, pin in by_size}  # one run of each set
    found = set()
    for (setup, _), run_id in fullest.items():
        own_case = and_(cases.c.setup == setup, cases.c.hash == replies.c.asked_hash)
        asked = select(grades.c.case_hash, replies.c.case_id, cases.c.messages)
        # With each of its grades, since a regrade gives a reply the hash of another case.
        asked = asked.select_from(replies.join(grades, _OWN_GRADES).outerjoin(cases, own_case))
        asked = asked.where(replies.c.run_id == run_id, ~replies.c.blind)
        for key, case_id, messages in connection.execute(asked):
            if key not in current and (case_id in ids or _question(messages or ()) in questions):
                found.add(key)
    return found


def _question(messages: Sequence[Mapping[str, object]]) -> str:
    return digest(without_attachments(turn for turn in messages if turn["role"] != "system"))


def hold_back_problems(connection: Connection, monitor: str, run_id: str | None = None) -> None:
    """A run's problem may quote any of its failures, and a case that was not asked repeats it.

    So if one of those failures has become blind since, its summary takes the problem's place.
    """
    query = select(runs.c.id, func.max(replies.c.error_summary))
    query = query.select_from(runs.join(replies).join(grades, _OWN_GRADES)).where(
        runs.c.monitor == monitor,
        runs.c.problem.is_not(None),
        runs.c.over_budget.is_not(True),  # these two have problems in our own words
        runs.c.purpose != "abandoned",
        replies.c.attempts > 0,
        grades.c.correct.is_(None),
        ~replies.c.blind,
        IS_BLIND,
    )
    if run_id:
        query = query.where(runs.c.id == run_id)
    for affected, summary in connection.execute(query.group_by(runs.c.id)).all():
        problem = summary or HELD_BACK
        connection.execute(update(runs).where(runs.c.id == affected).values(problem=problem))
        not_asked = update(replies).where(replies.c.run_id == affected, replies.c.attempts == 0)
        connection.execute(not_asked.values(error=f"not asked: {problem}"))
