"""What a digest says. Trouble comes first, since a channel may cut the rest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from monitor.domain.alert import Notice
from monitor.domain.incident import Incident, Severity
from monitor.formats import count, defuse, dollars, moment, percent, points, shorten
from monitor.history.digest import Digest, MonitorSummary, Spent
from monitor.history.probe_status import describe

SECTION_LINES, MONITOR_LINES, NAMES, LINE_LENGTH = 6, 15, 5, 220
NEARLY_SPENT = 0.8
# The states in which a regression could go unseen.
GAPS = {
    "unmeasured": "Overdue or unmeasured",
    "stalled": "Stalled",
    "partial": "Partly graded",
    "unwatched": "Could not show a drop",
    "paused": "Paused",
    "waiting": "Not run yet",
    "learning": "Still learning a baseline",
}


def notice_of(digest: Digest, public_url: str | None) -> Notice:
    sections = (
        _section("Open incidents", [_open(one) for one in _worst_first(digest.open_incidents)]),
        _section("Not being watched", list(_gaps(digest)), limit=2 * SECTION_LINES),
        _section("Budgets running out", [_spent(one) for one in digest.spending if _is_low(one)]),
        _section(
            "Ended incidents and notices",
            _ended(digest),
            unlisted=digest.ended_count - len(digest.ended_incidents),
        ),
        _section("Version and probe changes", _changes(digest)),
        _section("Monitors", [_monitor(one) for one in digest.monitors], limit=MONITOR_LINES),
        _section("Spending", _spending(digest)),
    )
    link = public_url or f"driftbell alerts digest {digest.channel} --json"
    return Notice(
        kind="digest",
        type="info",
        title=f"driftbell digest: {_headline(digest)}",
        parts=["\n\n".join(filter(None, sections))],
        footer=f"\n{moment(digest.since)} to {moment(digest.until)}. More: {link}",
    )


def _headline(digest: Digest) -> str:
    states = Counter(one.state for one in digest.monitors)
    parts = [", ".join(f"{number} {state}" for state, number in states.items()) or "no monitors"]
    if digest.open_incidents:
        parts.append(count(len(digest.open_incidents), "open incident"))
    if any(_gaps(digest)):
        parts.append("not everything is watched")
    if any(map(_is_low, digest.spending)):
        parts.append("a budget is running out")
    return "; ".join(parts)


def _section(
    heading: str, lines: Sequence[str], limit: int = SECTION_LINES, *, unlisted: int = 0
) -> str:
    shown = [defuse(shorten(line, LINE_LENGTH)) for line in lines[:limit]]
    if more := len(lines) - len(shown) + unlisted:
        shown.append(f"and {more} more")
    return "\n- ".join([f"{heading}:", *shown]) if shown else ""


def _some(names: Sequence[str]) -> str:
    more = f", and {len(names) - NAMES} more" if len(names) > NAMES else ""
    return ", ".join(shorten(name, 40) for name in names[:NAMES]) + more


def _worst_first(incidents: Sequence[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda one: -get_args(Severity).index(one.severity))


def _gist(incident: Incident) -> str:
    return f"{incident.monitor}: {incident.summary.partition(' (')[0]}"


def _open(incident: Incident) -> str:
    seen = ", acknowledged" if incident.acknowledged_at else ""
    if incident.acknowledged_by:
        seen += f" by {incident.acknowledged_by}"
    return f"{_gist(incident)} (incident {incident.id}, since {moment(incident.opened_at)}{seen})"


def _ended(digest: Digest) -> list[str]:
    return [
        f"{_gist(one)} (incident {one.id}, {one.resolution or 'ended'})"
        for one in _worst_first(digest.ended_incidents)
        if one.metric not in ("version", "probe")  # which have their own section
    ]


def _gaps(digest: Digest) -> Iterator[str]:
    if not digest.is_served:
        yield "No service is running, so nothing runs on a schedule"
    groups = {
        words: [one.name for one in digest.monitors if one.state == state]
        for state, words in GAPS.items()
    }
    groups["No schedule"] = [one.name for one in digest.monitors if not one.scheduled]
    for one in digest.monitors:
        if one.silenced_until:
            groups.setdefault(f"Silenced until {moment(one.silenced_until)}", []).append(one.name)
    for probe in digest.blind_probes:
        groups.setdefault(f"Probe {probe.state}", []).append(probe.endpoint)
    groups["Alerts are not reaching"] = [
        f"{one.channel} ({one.undelivered} undelivered)" for one in digest.failing_channels
    ]
    yield from (f"{words}: {_some(names)}" for words, names in groups.items() if names)


def _changes(digest: Digest) -> list[str]:
    """The monitors of one endpoint share a line."""
    by_path: dict[tuple[str, ...], list[str]] = {}
    for monitor in digest.monitors:
        if monitor.versions:
            by_path.setdefault(monitor.versions, []).append(monitor.name)
    lines = []
    for path, names in by_path.items():
        shown = path if len(path) <= 3 else (path[0], "…", path[-1])
        lines.append(f"{' -> '.join(shorten(one, 60) for one in shown)}: {_some(names)}")
    times = Counter(one.endpoint for one in digest.probe_changes)
    for name, last in {one.endpoint: one for one in digest.probe_changes}.items():
        often = f", the last of {times[name]} changes" if times[name] > 1 else ""
        lines.append(f"{describe(last)} ({moment(last.since)}{often})")
    return lines


def _monitor(monitor: MonitorSummary) -> str:
    line = f"{monitor.name}: {monitor.state}"
    if monitor.accuracy is None and not monitor.scores:
        last = monitor.last_measured_at
        return f"{line}, last measured {moment(last)}" if last else line
    if monitor.accuracy is not None:
        line += f", {percent(monitor.accuracy)} over {count(monitor.runs, 'run')}"
        if monitor.change is not None:
            line += f" ({points(monitor.change)} points)"
        elif monitor.cases_changed:
            line += " (the cases changed)"
        if monitor.runs > 1 and monitor.last_accuracy is not None:
            line += f", last {percent(monitor.last_accuracy)}"
    for name, score in monitor.scores.items():
        line += f", {name} {percent(score)}"
        if name in monitor.scores_before:
            line += f" ({points(score - monitor.scores_before[name])} points)"
    return line


def _is_low(spent: Spent) -> bool:
    return spent.share >= NEARLY_SPENT


def _spending(digest: Digest) -> list[str]:
    lines = [_spent(one) for one in digest.spending if _is_worth_a_line(one)]
    if unpriced := [one.name for one in digest.monitors if one.cost_is_unknown]:
        lines.insert(1, f"Not counted, with no price: {_some(unpriced)}")  # after the total
    return lines


def _is_worth_a_line(spent: Spent) -> bool:
    has_budget = spent.daily_budget_usd is not None or spent.monthly_budget_usd is not None
    return spent.endpoint is None or ((has_budget or spent.month_usd > 0) and not _is_low(spent))


def _spent(spent: Spent) -> str:
    line = f"{spent.endpoint or 'All endpoints'}: {dollars(spent.month_usd)}"
    if spent.monthly_budget_usd is not None:
        line += f" of {dollars(spent.monthly_budget_usd)}"
    line += " this month"
    if spent.daily_budget_usd is not None:
        line += f", {dollars(spent.today_usd)} of {dollars(spent.daily_budget_usd)} today"
    return line
