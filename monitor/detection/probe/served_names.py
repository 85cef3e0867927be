"""A name that the endpoint gives its model, and which is new in two checks."""

from pydantic import Field

from monitor.domain.probe import Change
from monitor.domain.record import Record

NAMES = 32  # that are kept
AWAY = 24  # checks without a name, after which it no longer counts as served
TURN = 5  # a name that is back within so many checks only takes turns with the others


class ServedNames(Record):
    checks: int = 0  # that gave a name
    arrived: int = 0  # the check of the last change; names last served before it are former ones
    served: dict[str, int] = Field(default_factory=dict)  # each name's last check
    sighted: dict[str, tuple[int, str]] = Field(default_factory=dict)  # once: the check, its label

    def observe(self, label: str, names: set[str]) -> Change | None:
        self.checks += bool(names)
        oldest, change = self.checks - AWAY, None
        self.sighted = {name: one for name, one in self.sighted.items() if one[0] >= oldest}
        present = {name for name, last in self.served.items() if last >= max(oldest, self.arrived)}
        for name in sorted(names)[:NAMES]:
            if name in self.sighted:
                first, since = self.sighted.pop(name)
                change = Change(signal="served_model", since_check=since, opened_check=label)
                change.served_model, change.is_return = name, name in self.served
                has_taken_over = len(names) == 1 and first == self.checks - 1
                if change.is_return and (not has_taken_over or first - self.served[name] <= TURN):
                    change.routine = "alternating"
                self.arrived = first + 1  # it may have come in the middle of the first check
            elif present and name not in present:
                self.sighted[name] = self.checks, label
                continue
            self.served[name] = self.checks
        self.served = dict(sorted(self.served.items(), key=lambda one: (one[1], one[0]))[-NAMES:])
        return change
