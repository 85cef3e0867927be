"""Putting an alert's quotes into words, as far as they may be shown today."""

from sqlalchemy import Connection, select

from monitor.domain.alert import Quote
from monitor.domain.defects import excerpt
from monitor.domain.result import HELD_BACK
from monitor.formats import shorten
from monitor.store import results
from monitor.store.tables import runs

PROBLEM_LENGTH, REASON_LENGTH = 300, 70
GONE = "[no longer stored]"  # retention has dropped the reply, or a regrade has passed it


def text_of(connection: Connection, quote: Quote) -> str:
    if quote.of == "problem":
        problem = connection.scalar(select(runs.c.problem).where(runs.c.id == quote.run))
        return shorten(problem or GONE, PROBLEM_LENGTH)
    repeats = [one.as_shown() for one in results.of_question(connection, quote.run, quote.case)]
    if quote.of == "reason":
        texts = [shorten(one.reason or "", REASON_LENGTH) for one in repeats if not one.correct]
    else:
        texts = [excerpt(one, quote.defect or "") or "" for one in repeats]
    if any(texts):
        return next(filter(None, texts))
    return HELD_BACK if any(one.blind for one in repeats) else GONE
