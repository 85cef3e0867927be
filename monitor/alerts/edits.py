"""An edit in a few words. Detection knows only that a hash is another."""

import re
from collections.abc import Iterable

from monitor.alerts.wording import rates_in_words
from monitor.detection import findings
from monitor.detection.findings import Event
from monitor.domain.incident import Edit
from monitor.domain.run import Run
from monitor.formats import count, shorten
from monitor.history.differences import excerpts_of
from monitor.history.edits import GRADER, CaseChanges, Difference, edit_before, edit_between
from monitor.store import runs
from monitor.store.database import Connection

NAMED_SETTINGS, NAMED_CASES, NAME_LENGTH = 5, 3, 60
NEEDS_NO_QUOTES = re.compile(r"[\w.+-]+|[\[{].*[]}]")


def explain_edits(connection: Connection, events: Iterable[Event]) -> None:
    """Have each edit of the setup say what was edited, before its event is put into words."""
    for event in events:
        finding = event.finding
        edit = finding.edit if isinstance(finding, findings.Edited) else finding.figures.edit
        if edit and edit.before_run and edit.after_run:
            _explain(edit, edit_between(connection, edit.before_run, edit.after_run).settings)


def what_was_before(connection: Connection, run: Run, finding: findings.Finding) -> list[str]:
    """Return the lines that tell how a run's cases or prices differ from the last run's."""
    if isinstance(finding, findings.NewCases) and (edit := edit_before(connection, run)):
        return case_lines(edit.cases)
    if isinstance(finding, findings.NewPrice):
        last = runs.last_measured(connection, runs.RunFilter(run.monitor, until=run.time))
        if last and last.price:
            return [f"It was {rates_in_words(last.price)}."]
    return []


def case_lines(cases: CaseChanges) -> list[str]:
    lines = []
    for kind, names in cases.by_kind.items():
        some = ", ".join(shorten(name, 40) for name in names[:NAMED_CASES])
        more = f", and {len(names) - NAMED_CASES:,} more" if names[NAMED_CASES:] else ""
        lines.append(f"{kind.capitalize()} {count(len(names), 'case')}: {some}{more}.")
    parts = dict.fromkeys(
        f"the grader ({one.before} -> {one.after})" if one.name == GRADER else f"the {one.name}"
        for one in cases.differences
    )
    if parts:
        lines.append(f"The edits include {', '.join(parts)}.")
    return lines


def _explain(edit: Edit, differences: list[Difference]) -> None:
    edit.settings = [shorten(one.name, NAME_LENGTH) for one in differences]
    edit.changes, before, after = [], [], []
    for name, one in zip(edit.settings, differences[:NAMED_SETTINGS], strict=False):
        if one.case:
            edit.changes.append(f"{name}, as the page of the edit shows")
        elif one.is_secret:
            edit.changes.append(f"{name}, which may be a secret")
        else:
            old, new = _sides(one)
            edit.changes.append(f"{name} {old} -> {new}")
            before.append(f"{name} {old}")
            after.append(f"{name} {new}")
    if more := len(differences[NAMED_SETTINGS:]):
        edit.changes.append(count(more, "more setting"))
    edit.before, edit.after = ", ".join(before) or None, ", ".join(after) or None


def _sides(difference: Difference) -> tuple[str, str]:
    old, new = excerpts_of(difference.before or "", difference.after or "")
    return (
        "unset" if difference.before is None else _quoted(old),
        "unset" if difference.after is None else _quoted(new),
    )


def _quoted(text: str) -> str:
    return text if NEEDS_NO_QUOTES.fullmatch(text) else f'"{text}"'
