"""What an alert says: the key facts first, since a channel may cut the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from monitor.alerts.wording import defect_words, present_line
from monitor.config.load import Config
from monitor.domain.alert import BodyPart, Quote
from monitor.domain.incident import Evidence, Incident
from monitor.domain.metrics import METRICS
from monitor.domain.run import Run
from monitor.formats import count, defuse, dollars, quality, shorten
from monitor.history.examples import ShownExample, defective_replies
from monitor.history.notes import NotesBefore, before_incident
from monitor.history.rank import fallback_for
from monitor.store import quotes, results, runs
from monitor.store.database import Connection

NAMED_CASES = 3
NOTE_LENGTH = 160  # so that notes cannot crowd the evidence out of a short message
QUOTED_REPLIES = 3
CASE_LEADS = {"errors": "Stuck on errors", "score": "Fell most"}

Line = tuple[BodyPart, ...]


@dataclass(frozen=True)
class Update:
    """One piece of news about one incident."""

    kind: str  # a kind of detection event, or "reminder"
    incident: Incident
    evidence: Evidence

    @property
    def is_ending(self) -> bool:
        return self.kind in ("resolved", "closed")


def title_of(updates: Sequence[Update]) -> str:
    first = updates[0]
    lead = {"worsened": "worse still: ", "reminder": "still open: "}.get(first.kind, "")
    more = f" (and {len(updates) - 1} more)" if len(updates) > 1 else ""
    return f"{first.incident.monitor}: {lead}{defuse(first.evidence.headline)}{more}"


def body_of(
    connection: Connection,
    updates: Sequence[Update],
    run: Run | None,
    config: Config,
) -> list[BodyPart]:
    """`run` is the one that brought the news."""
    lines: list[Line] = [(f"Also: {update.evidence.headline}",) for update in updates[1:]]
    for update in updates:
        incident = update.incident
        if update.is_ending:
            opened = f"{incident.opened_at:%d %b %H:%M} UTC"
            lines.append((f"Incident {incident.id} opened {opened}: {incident.summary}",))
        else:
            lines += _facts(connection, incident, run)
    first = updates[0].incident
    is_the_models = METRICS[first.metric].is_regression and not first.evidence.edit
    if run and updates[0].kind in ("opened", "worsened") and is_the_models:
        metrics = {one.incident.metric for one in updates}
        if fallback := _fallback(connection, run, metrics, config):
            lines.append((fallback,))
    parts: list[BodyPart] = []
    for line in dict.fromkeys(lines):
        parts += [defuse(part) if isinstance(part, str) else part for part in line]
        parts.append("\n")
    return parts[:-1]


def footer_of(incident: Incident, public_url: str | None) -> str:
    link = f"driftbell incidents {incident.id}"
    if public_url:
        link = f"{public_url}/incidents/{incident.id}"
    can_accept = METRICS[incident.metric].has_baseline and not incident.resolved_at
    if can_accept and incident.evidence.before is not None:
        accept = f"driftbell baseline accept {incident.monitor} --incident {incident.id}"
        if seen_run := incident.evidence.seen_run:
            accept += f" --seen {seen_run}"
        return f"{link}   Intended? {accept}"
    return link


def details_of(connection: Connection, incident: Incident) -> list[str]:
    """The facts of an alert, for a terminal."""
    latest = incident.evidence.run or incident.opened_run
    run = runs.get(connection, latest) if latest else None
    return [
        "".join(
            part if isinstance(part, str) else quotes.text_of(connection, part) for part in line
        )
        for line in dict.fromkeys(_facts(connection, incident, run))
    ]


def note_lines(mentions: Sequence[NotesBefore]) -> list[str]:
    lines = []
    for change, notes, left_out in mentions:
        lines += [
            f"Noted before {change}, {one.time:%d %b %H:%M} UTC: {shorten(one.text, NOTE_LENGTH)}"
            for one in notes
        ]
        if left_out:
            lines.append(f"And {count(left_out, 'earlier note')}; `driftbell notes` lists them.")
    return lines


def _facts(connection: Connection, incident: Incident, run: Run | None) -> list[Line]:
    evidence = incident.evidence
    lines: list[Line] = [(line,) for line in _timeline(connection, incident)]
    if run and incident.metric in ("availability", "errors") and run.problem:
        lines.append(("Cause: ", Quote("problem", run.id)))
    lines += [(note,) for note in evidence.notes]
    if evidence.categories:
        worst = ", ".join(
            f"{shorten(one.name, 40)} {one.before:.0%} -> {one.after:.0%}"
            for one in evidence.categories[:3]
        )
        lines.append((f"Worst: {worst}.",))
    if evidence.broken_cases and run:
        lines.append(_broken_cases(connection, incident, run))
    lines += map(_example, defective_replies(connection, incident)[:QUOTED_REPLIES])
    return lines


def _timeline(connection: Connection, incident: Incident) -> list[str]:
    """When the incident began, where it stands, and what else changed then."""
    evidence, lines = incident.evidence, []
    if incident.since_run:
        first = runs.get(connection, incident.since_run)
        confirmed = f"; confirmed by {count(evidence.confirmations, 'more run')}"
        when = f"{first.started_at:%d %b %H:%M} UTC"
        lines.append(f"Since run {first.id}, {when}{confirmed if evidence.confirmations else ''}.")
    if evidence.present and evidence.present.level != evidence.after:
        lines.append(present_line(incident))
    lines += note_lines(before_incident(connection, incident))
    if incident.metric != "version":
        lines += _versions(connection, incident)
    if evidence.edit and evidence.edit.cause == "setup":
        lines.append(f"Edited then: {evidence.edit.before} -> {evidence.edit.after}")
    return lines


def _versions(connection: Connection, incident: Incident) -> list[str]:
    """What served the incident's start and each step, so that a roll-back goes far enough."""
    evidence, lines = incident.evidence, []
    if evidence.version_after:
        is_at_start = evidence.version_run in (None, incident.since_run)
        when = "then" if is_at_start else f"at run {evidence.version_run}"
        lines.append(
            f"Served version changed {when}: {evidence.version_before} -> {evidence.version_after}"
        )
    if len(evidence.steps) > 1:
        for step in evidence.steps:
            served = evidence.served_at(step) or "an unnamed version"
            lines.append(f"Run {step.run}, served by {served}: {step.headline.partition(' (')[0]}")
    elif evidence.steps and (version := evidence.steps[0].version):
        if not (evidence.version_after or "").startswith(version):
            lines.append(f"Served version: {version}")
    elif not lines:
        which = runs.RunFilter(incident.monitor, until=incident.opened_at).measured()
        for last in runs.page(connection, Run, which, 1):
            lines.append(f"Last served version: {last.model_version or 'not reported'}")
    return lines


def _broken_cases(connection: Connection, incident: Incident, run: Run) -> Line:
    broken = incident.evidence.broken_cases[:NAMED_CASES]
    found = results.of_run(connection, run.id, [case.key for case in broken])
    if incident.metric != "score":
        found = [one for one in found if not one.correct]
    explained = {one.case_hash: one for one in found if one.as_shown().reason}
    lead = CASE_LEADS.get(incident.metric, "Always passed, now failing")
    line: list[BodyPart] = [f"{lead}: "]
    for case in broken:
        if case is not broken[0]:
            line.append(", ")
        line.append(shorten(case.id, 40))
        if result := explained.get(case.key):
            opening = f" ({case.tally}: " if case.tally else " ("
            line += [opening, Quote("reason", run.id, result.asked_hash, case.key), ")"]
        elif case.tally:
            line.append(f" ({case.tally})")
    if (more := incident.evidence.broken_count - len(broken)) > 0:
        line.append(f", and {more} more")
    return tuple(line)


def _example(shown: ShownExample) -> Line:
    example, result, excerpt = shown
    lead = f"Example: {shorten(example.id, 40)} has {defect_words(example.defect, example.after)}"
    if excerpt:
        quote = Quote("defect", example.run, result.asked_hash, defect=example.defect)
        return f"{lead}: «", quote, "»"
    return (f"{lead} (a blind case)." if result.blind else f"{lead}.",)


def _fallback(
    connection: Connection, run: Run, metrics: Collection[str], config: Config
) -> str | None:
    if not (other := fallback_for(connection, run, metrics, config)):
        return None
    price = other.cost_per_correct_usd
    cost = "" if price is None else f" at {dollars(price)} per correct answer"
    lead = "Healthy" if other.state == "healthy" else "Up, but still learning,"
    period = f"{count(len(other.runs), 'run')} to {other.last_run_at:%d %b %H:%M} UTC"
    figures = quality(other.accuracy, other.scores)
    return f"{lead} on the same set: {other.monitor}, {figures}{cost} ({period})"
