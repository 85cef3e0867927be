"""The replies that an incident gives as examples. Its evidence names them, and holds no text."""

from typing import NamedTuple

from monitor.domain.defects import BITS, excerpt
from monitor.domain.incident import Example, Incident
from monitor.domain.result import Result
from monitor.store import results
from monitor.store.database import Connection


class ShownExample(NamedTuple):
    example: Example
    result: Result  # as `as_shown` left it
    excerpt: str | None


def defective_replies(
    connection: Connection, incident: Incident, *, reveal: bool = False
) -> list[ShownExample]:
    """Those with text to show come first."""
    shown = []
    for example in incident.evidence.examples:
        if example.defect is None:
            continue
        repeats = results.without_text(connection, example.run, [example.key])
        if own := [one for one in repeats if _has_defect(one, example)]:
            result = results.with_text(connection, example.run, own[:1])[0].as_shown(reveal=reveal)
            shown.append(ShownExample(example, result, excerpt(result, example.defect)))
    return sorted(shown, key=lambda one: one.result.blind and not reveal)


def _has_defect(result: Result, example: Example) -> bool:
    if example.defect in BITS:
        return bool((result.reply_scan or 0) & BITS[example.defect])
    return result.reasoning_tokens == example.after
