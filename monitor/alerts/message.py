"""What an alert says: the key facts first, since a channel may cut the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from monitor.alerts.wording import (
    defect_words,
    edit_lines,
    interval_of,
    present_line,
    without_interval,
)
from monitor.config.load import Config
from monitor.domain.alert import BodyPart, Quote
from monitor.domain.incident import Evidence, Incident
from monitor.domain.metrics import METRICS
from monitor.domain.run import Run
from monitor.formats import count, defuse, dollars, quality, shorten
from monitor.history.examples import ShownExample, defective_replies
from monitor.history.notes import NotesBefore, before_incident
from monitor.history.rank import fallback_for
from monitor.store import incidents, monitors, quotes, results, runs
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
    headline = defuse(without_interval(first.evidence.headline))
    return f"{first.incident.monitor}: {lead}{headline}{more}"


def body_of(
    connection: Connection,
    updates: Sequence[Update],
    run: Run | None,
    config: Config,
) -> list[BodyPart]:
    """`run` is the one that brought the news."""
    first = updates[0].incident
    lines: list[Line] = [
        (f"Also, in incident {one.incident.id}: {without_interval(one.evidence.headline)}",)
        for one in updates[1:]
    ]
    if updates[0].is_ending:
        lines += [(line,) for line in _still_open(connection, first.monitor)]
    for update in updates:
        if update.is_ending:
            lines.append((_looking_back(update.incident),))
        else:
            # Unmarked, another incident's start or figures would read as the first one's.
            mark = () if update is updates[0] else (f"Incident {update.incident.id}: ",)
            facts = _facts(connection, update.incident, run)
            lines += [(*mark, *line) for line in facts if line not in lines]
    is_the_models = METRICS[first.metric].is_regression and not first.evidence.edit
    if run and updates[0].kind in ("opened", "worsened") and is_the_models:
        metrics = {one.incident.metric for one in updates}
        if fallback := _fallback(connection, run, metrics, config):
            lines.append((fallback,))
    if not updates[0].is_ending and (interval := interval_of(updates[0].evidence.headline)):
        lines.append((f"The change's 95% interval is {interval}.",))
    parts: list[BodyPart] = []
    for line in dict.fromkeys(lines):
        parts += [defuse(part) if isinstance(part, str) else part for part in line]
        parts.append("\n")
    return parts[:-1]


def _still_open(connection: Connection, monitor: str) -> list[str]:
    """The end of one incident must not read as an all-clear."""
    return [
        f"Still open, in incident {one.id}: {without_interval(one.summary)}"
        for one in incidents.page(connection, monitor, state="open")
        if METRICS[one.metric].is_regression
    ]


def _looking_back(incident: Incident) -> str:
    opened = f"Incident {incident.id} opened {incident.opened_at:%d %b %H:%M} UTC"
    then = ", and got worse" if len(incident.evidence.steps) > 1 else ""
    return f"{opened}{then}: {without_interval(incident.summary)}"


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
    if run and run.problem and _is_explained_by(incident, run):
        lines.append(("Cause: ", Quote("problem", run.id)))
    lines += [(note,) for note in evidence.notes]
    if evidence.categories:
        worst = ", ".join(
            f"{shorten(one.name, 40)} {one.before:.0%} -> {one.after:.0%}"
            for one in evidence.categories[:3]
        )
        lines.append((f"Worst: {worst}.",))
    if evidence.broken_cases and (found_in := evidence.run or (run and run.id)):
        latest = monitors.get(connection, incident.monitor).last_run_id
        is_current = found_in == latest and not incident.resolved_at
        lines.append(_broken_cases(connection, incident, found_in, is_current=is_current))
    lines += map(_example, defective_replies(connection, incident)[:QUOTED_REPLIES])
    return lines


def _is_explained_by(incident: Incident, run: Run) -> bool:
    """The odd failure in a measured run is not why later runs are overdue."""
    if incident.metric == "availability":
        return run.verdict == "unmeasured"
    return incident.metric == "errors"


def _timeline(connection: Connection, incident: Incident) -> list[str]:
    """When the incident began, where it stands, and what else changed then."""
    evidence, lines = incident.evidence, []
    if incident.since_run:
        first = runs.get(connection, incident.since_run)
        confirmed = f"; confirmed by {count(evidence.confirmations, 'more run')}"
        when = f"{first.started_at:%d %b %H:%M} UTC"
        lines.append(f"Since run {first.id}, {when}{confirmed if evidence.confirmations else ''}.")
        lines += endpoint_edit(connection, first)
    if evidence.edit:
        lines += edit_lines(evidence.edit)
    if incident.metric != "version":
        lines += _versions(connection, incident)
    if evidence.present and evidence.present.level != evidence.after:
        lines.append(present_line(incident))
    return lines + note_lines(before_incident(connection, incident))


def endpoint_edit(connection: Connection, first: Run) -> list[str]:
    """Another model in our own config must not read as the provider's swap."""
    last = runs.last_measured(connection, runs.RunFilter(first.monitor, until=first.time))
    if not (last and last.endpoint and first.endpoint):
        return []
    if last.model != first.model:
        return [f"Edited: model {last.model or 'unset'} -> {first.model or 'unset'}"]
    # An edit of the setup changes the target too, and has its own lines.
    if last.setup == first.setup and len({last.target, first.target} - {None}) > 1:
        return ["Edited: the endpoint's address, headers or metadata"]
    return []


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


def _broken_cases(
    connection: Connection, incident: Incident, run: str, *, is_current: bool
) -> Line:
    """They are those of that run, and may pass again by now."""
    broken = incident.evidence.broken_cases[:NAMED_CASES]
    found = results.of_run(connection, run, [case.key for case in broken])
    if incident.metric != "score":
        found = [one for one in found if not one.correct]
    explained = {one.case_hash: one for one in found if one.as_shown().reason}
    if is_current:
        lead = CASE_LEADS.get(incident.metric, "Always passed, now failing")
    else:
        lead = f"{CASE_LEADS.get(incident.metric, 'Had always passed, and failed')} as of run {run}"
    line: list[BodyPart] = [f"{lead}: "]
    for case in broken:
        if case is not broken[0]:
            line.append(", ")
        line.append(shorten(case.id, 40))
        if result := explained.get(case.key):
            opening = f" ({case.tally}: " if case.tally else " ("
            line += [opening, Quote("reason", run, result.asked_hash, case.key), ")"]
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
