"""An incident's evidence, and an edit, as a terminal shows them. Slow to import."""

from collections.abc import Sequence

from monitor.alerts import next_steps
from monitor.alerts.edits import case_lines
from monitor.alerts.message import details_of
from monitor.cli import views
from monitor.config.load import Config
from monitor.domain.alert import NextStep
from monitor.domain.attachments import readable
from monitor.domain.incident import Incident
from monitor.domain.run import Run
from monitor.formats import count, moment, shorten
from monitor.history.answers import BeforeAndAfter, before_and_after
from monitor.history.deliveries import deliveries_of
from monitor.history.edits import Difference, RunEdit, edit_before, edit_of
from monitor.store import incidents, monitors
from monitor.store.database import Connection
from monitor.terminal import say

SHOWN_ANSWERS = 5
SHOWN_LENGTH = 200
MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}  # as in `git diff --word-diff`


def print_incident(connection: Connection, config: Config | None, incident: Incident) -> None:
    views.print_incidents([incident])
    steps = [_look(config, incident), *next_steps.for_incidents(connection, config, [incident])[1:]]
    lead, last = next_steps.around_the_facts(steps)
    edit = edit_of(connection, incident)
    for lines in (
        _standing(connection, incident),
        next_steps.lines_of(lead),
        details_of(connection, incident),
        _edit_lines(edit) if edit else [],
        _answer_lines(incident, before_and_after(connection, incident, reveal=False)),
        next_steps.lines_of(last),
    ):
        if lines:
            say("\n" + "\n".join(lines))


def print_edit_before(connection: Connection, run: Run) -> None:
    if edit := edit_before(connection, run):
        say("\n".join(_edit_lines(edit)) + "\n")


def _look(config: Config | None, incident: Incident) -> NextStep:
    """Its alerts lead to this command, which leads on to all the results."""
    run = incident.evidence.run or incident.opened_run
    words = ("show", run, "--failed") if run else ("history", "--monitor", incident.monitor)
    return next_steps.look(config, f"incidents/{incident.id}", *words)


def _standing(connection: Connection, incident: Incident) -> list[str]:
    lines = []
    if successor := incidents.successor(connection, incident):
        lines.append(f"It was opened again as incident {successor}.")
    monitor = monitors.get(connection, incident.monitor)
    if monitor.is_silenced and not incident.resolved_at:
        lines.append(f"{monitor.name} is silenced until {moment(monitor.silenced_until)}.")
    return lines + deliveries_of(connection, incident).failures


def _edit_lines(edit: RunEdit) -> list[str]:
    lines = [f"Edited between runs {edit.before.id} and {edit.after.id}:"]
    if edit.is_unexplained:
        lines.append("  The prompt or a setting, but what it was is not stored.")
    lines += map(_difference, edit.settings)
    lines += [f"  {line}" for line in case_lines(edit.cases)]
    return lines + [_difference(one) for one in edit.cases.differences]


def _difference(one: Difference) -> str:
    name = f"{one.name}, in case {one.case}" if one.case else one.name
    if one.is_secret:
        return f"  {name}: not shown, since it may be a secret"
    text = "".join(MARKS[piece.kind].format(piece.text) for piece in one.pieces)
    return f"  {name}: " + text.replace("\n", "\n    ")


def _answer_lines(incident: Incident, pairs: Sequence[BeforeAndAfter]) -> list[str]:
    lines = []
    for before, after in pairs[:SHOWN_ANSWERS]:
        asked = str(readable(after.messages[-1].get("content"))) if after.messages else ""
        lines.append(f"{after.case}: {shorten(asked, SHOWN_LENGTH)}" if asked else after.case)
        for answer in filter(None, (before, after)):
            grade, reply, reason = views.graded(answer, SHOWN_LENGTH)
            why = f" ({reason})" if reason and answer is after else ""
            lines.append(f"  run {answer.run}, {grade}: {reply or '-'}{why}")
    if pairs and (more := incident.evidence.broken_count - len(pairs[:SHOWN_ANSWERS])) > 0:
        lines.append(f"And {count(more, 'more case')}.")
    return lines
