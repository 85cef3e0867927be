"""A notice as the text of a message, within the room that a channel has for it."""

from collections.abc import Iterator, Sequence

from monitor.alerts.next_steps import around_the_facts, lines_of
from monitor.domain.alert import NextStep, Notice

SHORTEST_HEADLINE = 30  # "support: accuracy fell 12.5 p…"


def text_of(notice: Notice) -> str:
    """All of it but the title."""
    lead, last = around_the_facts(notice.next_steps)
    facts = _joined(notice.body.strip(), notice.footer)
    return _joined(_joined(*lines_of(lead)), facts, *lines_of(last), between="\n\n")


def fit(notice: Notice, title_room: int, body_room: int) -> tuple[str, str]:
    """Return the title and the text.

    The offer to accept goes first, then facts from the end, and the other steps last of all.
    """
    title, headline = notice.title, ""
    if len(title) > title_room:
        title, headline = _cut(title, title_room), title
    if len(whole := _joined(headline, text_of(notice))) <= body_room:
        return title, whole or title
    footer = notice.footer if len(notice.footer) < body_room / 2 else ""
    room = body_room - _room_for(footer)
    lead = _lead_within(around_the_facts(notice.next_steps)[0], headline, room)
    room -= _room_for(lead)
    if headline:
        headline = _cut(headline, room)
        room -= _room_for(headline)
    facts = _facts_within(notice.body, room)
    return title, _joined(headline, lead, facts, footer) or title


def _lead_within(steps: Sequence[NextStep], headline: str, room: int) -> str:
    if len(_joined(headline, full := _joined(*lines_of(steps)))) <= room:
        return full
    room -= _room_for(headline[:SHORTEST_HEADLINE])
    return next((lead for lead in _brief_leads(steps) if len(lead) <= room), "")


def _brief_leads(steps: Sequence[NextStep]) -> Iterator[str]:
    """Ever shorter. A link or a command is whole or left out."""
    for actions in (("look", "ack", "runbook"), ("look", "runbook"), ("runbook",), ("look",)):
        kept = [one for one in steps if one.action in actions]
        if kept:
            yield _joined(*(one.url or one.command or "" for one in kept))
            yield _joined(*(one.command or one.url or "" for one in kept))


def _facts_within(body: str, room: int) -> str:
    lines = body.strip().split("\n")
    while len(lines) > 1 and len("\n".join(lines)) > room:
        lines.pop()
    text = "\n".join(lines)
    return _cut(text, room) if room >= min(len(text), SHORTEST_HEADLINE) else ""


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return f"{text[: room - 1]}…" if room > 0 else ""


def _room_for(line: str) -> int:
    return len(line) + 1 if line else 0


def _joined(*parts: str, between: str = "\n") -> str:
    return between.join(filter(None, parts))
