"""Holding back what was stored about a case before it became blind.

Old results are not rewritten: that would take minutes, and change the splits that their runs were
scored with. `IS_BLIND` finds them when they are read.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache, partial

from sqlalchemy import Connection, and_, exists, func, or_, select, update

from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.defects import QUOTATION
from monitor.domain.hashes import digest
from monitor.domain.result import HELD_BACK
from monitor.store.database import upsert
from monitor.store.tables import alerts, blind_cases, cases, grades, monitors, replies, runs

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
OPENING = 20  # characters by which a shortened quotation is recognised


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
    _unquote_alerts(connection, monitor)
    _unquote_problems(connection, monitor)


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


def _unquote_alerts(connection: Connection, monitor: str) -> None:
    """An alert may quote reasons from the run that had finished last."""
    latest = select(runs.c.id).where(
        runs.c.monitor == monitor,
        runs.c.purpose == "monitor",
        runs.c.started_at <= alerts.c.created_at,
        runs.c.finished_at <= alerts.c.created_at,
    )
    run = latest.order_by(runs.c.started_at.desc()).limit(1).scalar_subquery()
    query = select(alerts.c.id, alerts.c.body, run)
    query = query.where(alerts.c.monitor == monitor)
    reasons_in = lru_cache(maxsize=1)(partial(_blind_reasons, connection))  # for each channel
    for alert_id, body, run_id in connection.execute(query.order_by(alerts.c.id)).all():
        clean = QUOTATION.sub(HELD_BACK, body)  # of any reply, as it may be a blind one
        if run_id and (clean := _without(clean, reasons_in(run_id))) != body:
            connection.execute(update(alerts).where(alerts.c.id == alert_id).values(body=clean))


def _unquote_problems(connection: Connection, monitor: str) -> None:
    """A run's problem quotes one failure, and so does each case that was then not asked."""
    query = select(runs.c.id, runs.c.problem)
    query = query.where(runs.c.monitor == monitor, runs.c.problem.is_not(None))
    for run_id, problem in connection.execute(query).all():
        if (clean := _without(problem, _blind_reasons(connection, run_id))) != problem:
            connection.execute(update(runs).where(runs.c.id == run_id).values(problem=clean))
            not_asked = update(replies).where(replies.c.run_id == run_id, replies.c.attempts == 0)
            connection.execute(
                not_asked.values(error=func.replace(replies.c.error, problem, clean))
            )


def _blind_reasons(connection: Connection, run_id: str) -> set[str]:
    """Why blind cases failed. What a visible case was told as well gives nothing away."""
    query = select(IS_BLIND, replies.c.error, replies.c.error_summary, grades.c.reason)
    query = query.select_from(replies.join(grades, _OWN_GRADES)).where(
        replies.c.run_id == run_id, replies.c.attempts > 0, grades.c.correct.is_not(True)
    )
    held, shown = set[str | None](), set[str | None]()
    for is_blind, error, summary, reason in connection.execute(query):
        (held if is_blind else shown).update((error, reason))
        shown.add(summary)
    return set(filter(None, held - shown))


def _without(text: str, reasons: Collection[str]) -> str:
    """Each reason goes, whether it is quoted whole or shortened."""
    for reason in sorted(reasons, key=len, reverse=True):
        text, line = text.replace(reason, HELD_BACK), " ".join(reason.split())
        *cut_off, rest = text.replace(line, HELD_BACK).split("…")
        text = ""
        for piece in cut_off:
            at = piece.rfind(line[:OPENING])
            is_quoted = at >= 0 and line.startswith(piece[at:])
            text += piece[:at] + HELD_BACK if is_quoted else f"{piece}…"
        text += rest
    return text
