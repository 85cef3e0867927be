"""What was edited on our own side between two runs: the settings and the cases."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from monitor.config.shown_settings import shown_settings, without_marks
from monitor.domain.attachments import readable
from monitor.domain.case import Case
from monitor.domain.incident import Incident
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.domain.secret_params import without_secrets
from monitor.history.differences import Piece, pieces_of
from monitor.store import results, runs, setups
from monitor.store.database import Connection
from monitor.store.runs import RunFilter

SHOWN_CASES = 10
GRADER = "grader"  # the part of a case that is only the names of types, and none of its text
NAMES = {
    "prompt": "the prompt",
    "system": "the system prompt",
    "chunk_budget": "the budget for chunks",
    "application.url": "the application's address",
    "application.command": "the application's command",
}

Pairs = list[tuple[Result, Result]]  # of one case, in the runs before and after


class Difference(NamedTuple):
    """One thing on both sides of an edit, as it may be shown. A side is None if it was unset."""

    name: str
    before: str | None
    after: str | None
    case: str | None = None  # the id of the case whose text this is. No alert may hold that text

    @property
    def is_secret(self) -> bool:
        return self.before == self.after

    @property
    def pieces(self) -> list[Piece]:
        return pieces_of(self.before or "", self.after or "")


@dataclass
class CaseChanges:
    """By id."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)  # of a few that are not blind

    @property
    def by_kind(self) -> dict[str, list[str]]:
        kinds = {"added": self.added, "removed": self.removed, "edited": self.edited}
        return {kind: names for kind, names in kinds.items() if names}


@dataclass(frozen=True)
class RunEdit:
    before: Run
    after: Run
    settings: list[Difference]
    cases: CaseChanges

    @property
    def is_unexplained(self) -> bool:
        """Whether the setup is another, and nothing that is stored says how."""
        return self.before.setup != self.after.setup and not self.settings


def edit_before(connection: Connection, run: Run) -> RunEdit | None:
    """Return what was edited since the last measured run before this one, if anything was."""
    if run.purpose != "monitor" or not run.cases:  # a trial is meant to differ
        return None
    last = runs.last_measured(connection, RunFilter(run.monitor, until=run.time))
    if not last:
        return None
    if (last.setup, last.evalset_pin) == (run.setup, run.evalset_pin):
        return None
    edit = edit_between(connection, last.id, run.id)
    return edit if last.setup != run.setup or edit.cases.by_kind else None


def edit_of(connection: Connection, incident: Incident) -> RunEdit | None:
    """Return the edit that its evidence names, or else one that came with its first run."""
    if (edit := incident.evidence.edit) and edit.before_run and edit.after_run:
        return edit_between(connection, edit.before_run, edit.after_run)
    if incident.since_run:
        return edit_before(connection, runs.get(connection, incident.since_run))
    return None


def edit_between(connection: Connection, before_run: str, after_run: str) -> RunEdit:
    before, after = runs.get(connection, before_run), runs.get(connection, after_run)
    old, new = (
        {one.case: one for one in results.without_text(connection, run.id)}
        for run in (before, after)
    )
    pairs = [(old[name], one) for name, one in new.items() if name in old]
    edit = RunEdit(before, after, _settings(connection, before, after, pairs), CaseChanges())
    if before.evalset_pin != after.evalset_pin:
        edited = [(one, other) for one, other in pairs if one.asked_hash != other.asked_hash]
        edit.cases.added = [name for name in new if name not in old]
        edit.cases.removed = [name for name in old if name not in new]
        edit.cases.edited = [one.case for one, _ in edited]
        edit.cases.differences = _case_differences(_open_cases(connection, before, after, edited))
    return edit


def _settings(connection: Connection, before: Run, after: Run, pairs: Pairs) -> list[Difference]:
    if before.setup == after.setup:
        return []
    old, new = (setups.settings_of(connection, run.setup) for run in (before, after))
    if old is not None and new is not None and (found := _differences(old, new)):
        return found
    found = _prompts_as_sent(connection, before, after, pairs)
    if before.params is not None and after.params is not None:  # an import records none
        # Nothing says which of these texts came from a variable, so any may be a secret.
        old, new = (shown_settings(run.params, lambda _: True) for run in (before, after))
        found += _differences(old, new)
    return found


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Difference]:
    old, new = (dict(_leaves(side, "")) for side in (before, after))
    found = []
    for path in old | new:
        if old.get(path) != new.get(path):
            was, is_now = (text and without_marks(text) for text in (old.get(path), new.get(path)))
            name = without_marks(path.removeprefix("params."))
            found.append(Difference(NAMES.get(path, name), was, is_now))
    return found


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each setting as text, under a name such as `provider.only`."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, _text(value)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _prompts_as_sent(
    connection: Connection, before: Run, after: Run, pairs: Pairs
) -> list[Difference]:
    """Where the templates are not known, a case that both runs asked shows what they did."""
    same = [(one, other) for one, other in pairs if one.asked_hash == other.asked_hash]
    found = []
    for name, *sides in _open_cases(connection, before, after, same)[:1]:
        for part in ("system", "prompt"):
            old, new = (_turns(case, of_system=part == "system") or None for case in sides)
            if old != new:
                found.append(Difference(NAMES[part], old, new, name))
    return found


def _open_cases(
    connection: Connection, before: Run, after: Run, pairs: Pairs
) -> list[tuple[str, Case, Case]]:
    """Return the id and both sides of a few cases whose text may be shown."""
    some = [(one, other) for one, other in pairs if not (one.blind or other.blind)][:SHOWN_CASES]
    old = _unless_blind(connection, before, [one for one, _ in some])
    new = _unless_blind(connection, after, [other for _, other in some])
    return [(name, old[name], case) for name, case in new.items() if name in old]


def _unless_blind(connection: Connection, run: Run, asked: list[Result]) -> dict[str, Case]:
    """By id. Only a result that is read with its text knows whether it has become blind since."""
    stored = results.stored_cases(connection, run.setup or "", [one.asked_hash for one in asked])
    return {
        one.case: stored[one.asked_hash]
        for one in results.with_text(connection, run.id, asked)
        if one.asked_hash in stored and not one.blind
    }


def _turns(case: Case, *, of_system: bool) -> str:
    own = (turn for turn in case.messages if (turn.get("role") == "system") == of_system)
    return "\n".join(_text(readable(turn.get("content"))) for turn in own)


def _case_differences(cases: list[tuple[str, Case, Case]]) -> list[Difference]:
    """One that several cases share, as when their grader is changed, is given for the first."""
    found: dict[tuple[str, str, str], Difference] = {}
    for name, old, new in cases:
        after = _parts(new)
        for part, text in _parts(old).items():
            if text != after[part]:
                sides = part, text, after[part]
                found.setdefault(sides, Difference(*sides, name))
    return list(found.values())


def _parts(case: Case) -> dict[str, str]:
    options = [{key: one[key] for key in one if key != "type"} for one in case.graders]
    return {
        "question": _turns(case, of_system=False),
        "expected answer": _text(case.expected),
        GRADER: ", ".join(str(one.get("type")) for one in case.graders),
        "grader's options": _text(without_secrets(options)),
        "tools": _text(case.tools),
        "response schema": _text(case.response_schema),
    }
