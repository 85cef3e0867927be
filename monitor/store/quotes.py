"""Putting an alert's quotes into words, as far as they may be shown today."""

from dataclasses import replace

from sqlalchemy import Connection, select

from monitor.domain.alert import Quote
from monitor.domain.defects import excerpt
from monitor.domain.result import HELD_BACK, Result
from monitor.formats import shorten
from monitor.store import results
from monitor.store.results import GONE
from monitor.store.tables import grades, runs

PROBLEM_LENGTH, REASON_LENGTH = 300, 70


def text_of(connection: Connection, quote: Quote) -> str:
    if quote.of == "problem":
        problem = connection.scalar(select(runs.c.problem).where(runs.c.id == quote.run))
        return shorten(problem or GONE, PROBLEM_LENGTH)
    repeats = results.of_question(connection, quote.run, quote.case)
    if quote.of == "reason":
        failures = _failures(connection, quote, repeats)
        texts = [shorten(one.as_shown().reason or "", REASON_LENGTH) for one in failures]
    else:
        texts = [excerpt(one.as_shown(), quote.defect or "") or "" for one in repeats]
    if any(texts):
        return next(filter(None, texts))
    return HELD_BACK if any(one.blind for one in repeats) else GONE


def _failures(connection: Connection, quote: Quote, repeats: list[Result]) -> list[Result]:
    """Those that failed or were scored, the worst first, with the reasons that they had then."""
    is_quoted = grades.c.correct.is_not(True) | grades.c.scores.is_not(None)
    query = select(grades.c.repeat, grades.c.reason).where(is_quoted)
    repeats = sorted(repeats, key=lambda one: one.worst_first)
    query = query.filter_by(run_id=quote.run, asked_hash=quote.case, case_hash=quote.graded_as)
    reasons = dict(connection.execute(query.order_by(grades.c.superseded.desc())).all())
    return [
        replace(one, grade_reason=reasons[one.repeat]) for one in repeats if one.repeat in reasons
    ]
