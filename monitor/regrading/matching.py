"""Finding today's case for a stored reply by what was sent, since ids get reused and renumbered."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from monitor.asking.plan import Plan
from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.hashes import canonical, digest
from monitor.store import results
from monitor.store.database import Connection


class AskedCase(NamedTuple):
    """A case as a run holds it. Its repeats share one."""

    asked_hash: str
    case_hash: str
    id: str


class Matcher:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._by_hash = {case.hash: case for case in plan.evalset.cases}
        self._by_request: defaultdict[str, list[Case]] = defaultdict(list)
        for case in plan.evalset.cases:
            self._by_request[_request(case)].append(case)
        self._last: tuple[Any, dict[str, Case]] = None, {}  # runs in a row ask the same

    def match(
        self, connection: Connection, setup: str, run: Sequence[AskedCase]
    ) -> Mapping[str, Case]:
        """By asked hash. Each of today's cases is given to at most one of the run's."""
        if self._last[0] != (setup, run):
            self._last = (setup, run), self._match(connection, setup, run)
        return self._last[1]

    def _match(
        self, connection: Connection, setup: str, run: Sequence[AskedCase]
    ) -> dict[str, Case]:
        today = self._by_hash
        found = {one.asked_hash: today[one.case_hash] for one in run if one.case_hash in today}
        taken = {case.hash for case in found.values()}
        edited = [one for one in run if one.asked_hash not in found]
        stored = results.stored_cases(connection, setup, [one.asked_hash for one in edited])
        requests = {key: _request(case) for key, case in stored.items()}
        # Among cases that send the same, the likeliest first.
        preferences: tuple[Callable[[AskedCase, Case], bool], ...] = (
            lambda one, case: one.id == case.id and self._same_fields(stored[one.asked_hash], case),
            lambda one, case: one.id == case.id and self._is_all_stored(case),
            lambda one, case: self._same_fields(stored[one.asked_hash], case),
            lambda one, case: self._is_all_stored(case),
        )
        for fits in preferences:
            for one in edited:
                if one.asked_hash in found or one.asked_hash not in stored:
                    continue
                alike = self._by_request.get(requests[one.asked_hash], ())
                free = (case for case in alike if case.hash not in taken and fits(one, case))
                if case := next(free, None):
                    found[one.asked_hash] = case
                    taken.add(case.hash)
        return found

    def _is_all_stored(self, case: Case) -> bool:
        """An application is also sent fields, and a tool loop its tools' results."""
        return not (self._plan.endpoint.is_application or case.tool_results)

    def _same_fields(self, old: Case, case: Case) -> bool:
        """Whether today's case, given the old answer and graders, would have the old hash."""
        content = digest([case.question, canonical(old.expected), old.graders])
        copies = range(2, len(self._by_request[_request(case)]) + 2)
        return old.hash == content or any(old.hash == digest([content, n]) for n in copies)


def _request(case: Case) -> str:
    return digest([without_attachments(case.messages), case.tools, case.response_schema], 32)
