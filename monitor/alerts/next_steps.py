"""What a message leads to: looking, acknowledging and the runbook, and only then accepting.

Links and commands are made here and never defused, so that they work as they are printed.
"""

import shlex
from collections.abc import Iterable, Sequence

from monitor.config.load import Config
from monitor.detection import findings
from monitor.domain.alert import NextStep, Trouble
from monitor.domain.incident import Incident
from monitor.domain.metrics import METRICS
from monitor.domain.run import Run
from monitor.history.baseline import limits_broken
from monitor.store.database import Connection

LABELS = {
    "look": "Look",
    "ack": "Acknowledge",
    "runbook": "Runbook",
    "accept": "Only if it is intended, accept it as the new normal",
}


def for_incidents(
    connection: Connection, config: Config | None, told: Sequence[Incident]
) -> list[NextStep]:
    """Of one monitor, the most severe first. With no config, there are only commands."""
    first = told[0]
    steps = [look(config, f"incidents/{first.id}", "incidents", first.id)]
    for incident in told:
        if not (incident.resolved_at or incident.acknowledged_at):
            steps.append(NextStep(action="ack", command=_command("ack", incident.id)))
    steps += runbooks(config, monitors_of(config, first))
    if first.evidence.before is not None and can_accept(connection, config, first):
        words = ["baseline", "accept", first.monitor, "--incident", first.id]
        if seen_run := first.evidence.seen_run:
            words += ["--seen", seen_run]
        steps.append(NextStep(action="accept", command=_command(*words)))
    return steps


def can_accept(connection: Connection, config: Config | None, incident: Incident) -> bool:
    """A fixed limit holds whatever the baseline is."""
    if incident.resolved_at or not METRICS[incident.metric].has_baseline:
        return False
    return not config or incident.topic not in limits_broken(connection, config, incident.monitor)


def for_finding(config: Config, run: Run, finding: findings.Finding) -> list[NextStep]:
    """For news of a monitor that this run brought, and that is no incident."""
    page, words = f"runs/{run.id}", ["show", run.id, "--failed"]
    match finding:
        case findings.Edited(edit) if edit.cause == "setup":
            page += "/edit"
        case findings.NewCases() | findings.EverNewCases():
            page += "/edit"
        case findings.LaxJudges(names) if names:
            words = ["check", run.monitor]
    steps = [look(config, page, *words), *runbooks(config, [run.monitor])]
    if isinstance(finding, findings.ScoreGone):
        command = _command("baseline", "set", run.monitor, f"runs:{run.id}")
        steps.append(NextStep(action="accept", command=command))
    return steps


def for_news(config: Config, monitor: str | None, trouble: Trouble | None) -> list[NextStep]:
    """For other news of a monitor, or of driftbell itself."""
    page, concerned = (f"monitors/{monitor}", [monitor]) if monitor else ("", [])
    match trouble:
        case Trouble("setup" | "config"):
            words = ["check", *concerned, "--cases", "0"]
        case Trouble("budget"):
            words = ["plan"]
        case Trouble("probe", endpoint):
            page, words = f"probes/{endpoint}", ["plan"]
        case Trouble("channel" | "missed"):
            page, words = "alerts?undelivered=true", ["alerts", "list", "--undelivered"]
        case _:
            words = ["history", "--monitor", monitor] if monitor else ["history"]
    return [look(config, page, *words), *runbooks(config, concerned)]


def look(config: Config | None, page: str, *words: str) -> NextStep:
    """A page of the dashboard, and the command that shows the same. Names need no escaping."""
    url = f"{config.public_url}/{page}" if config and config.public_url else None
    return NextStep(action="look", url=url, command=_command(*words))


def runbooks(config: Config | None, monitors: Iterable[str]) -> list[NextStep]:
    known = config.monitors if config else {}
    urls = dict.fromkeys(known[name].runbook for name in monitors if name in known)
    return [NextStep(action="runbook", url=url) for url in urls if url]


def around_the_facts(steps: Sequence[NextStep]) -> tuple[list[NextStep], list[NextStep]]:
    """Return those that lead a message, and those that end it."""
    lead = [one for one in steps if one.action != "accept"]
    return lead, [one for one in steps if one.action == "accept"]


def lines_of(steps: Iterable[NextStep]) -> list[str]:
    """Each link or command ends its line, so that it can be copied."""
    lines = []
    for step in steps:
        lines.append(f"{LABELS[step.action]}: {step.url or step.command}")
        if step.url and step.command:
            lines.append(f"Or run: {step.command}")
    return lines


def monitors_of(config: Config | None, incident: Incident) -> list[str]:
    """An endpoint's change concerns all of its monitors."""
    if config and incident.endpoint:
        return [name for name, one in config.monitors.items() if one.endpoint == incident.endpoint]
    return [incident.monitor]


def _command(*words: str) -> str:
    return shlex.join(["driftbell", *words])
