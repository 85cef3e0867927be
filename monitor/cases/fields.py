"""Which field of a record is the input, the expected answer, and so on."""

import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from monitor.config.templates import INVISIBLE, name_key, steps_of, value_at
from monitor.domain.values import is_empty
from monitor.errors import InputError, suggest

USUAL_NAMES = {
    "id": ("id",),
    "input": ("input", "prompt", "question", "messages"),
    "expected": ("expected", "answer", "answers", "target", "ideal"),
    "category": ("category",),
    "grader": ("grader",),
    "system": ("system",),
    "tools": ("tools",),
    "response_schema": ("response_schema",),
    "chunks": ("chunks",),
}
ROLE_OF = {name: role for role, names in USUAL_NAMES.items() for name in names}
# These play no part in finding the cases in a document, or the header of a table.
ADDED_ROLES = ("images", "tool_results", "max_steps")
ROLES = (*USUAL_NAMES, *ADDED_ROLES, "choices")


def folded(text: str) -> str:
    """What two spellings of a text share, whatever their case, spacing and Unicode form."""
    return " ".join(INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold().split())


class Fields:
    """One record, with its names in any letter case and spacing."""

    def __init__(self, values: Mapping[str, Any], chosen: Mapping[Any, str]) -> None:
        self.names = {name_key(name): name for name in values}
        if len(self.names) < len(values):
            twice = next(name for name in values if self.names[name_key(name)] != name)
            raise InputError(f"'{twice}' and '{self.names[name_key(twice)]}' are the same field")
        self.values = {key: values[name] for key, name in self.names.items()}
        self._chosen = {role: name_key(name) for role, name in chosen.items()}
        # Fields that say nothing of the case beyond the parts of them that have a role.
        self.unhashed: set[str] = set()
        for role, path in chosen.items():
            if (key := name_key(path)) not in self.values and len(steps_of(path)) > 1:
                with suppress(LookupError):
                    self.values[key], self.names[key] = value_at(self.values, path), path
                    if role in ("input", "expected"):
                        self.unhashed.add(steps_of(path)[0])

    def is_chosen(self, role: str) -> bool:
        return role in self._chosen

    def chosen(self, role: str) -> str | None:
        return self._chosen.get(role)

    def choosing(self, role: str, key: str) -> "Fields":
        other = copy(self)
        other._chosen = self._chosen | {role: key}
        return other

    def with_roles(self, spent: Iterable[str] = (), /, **roles: Any) -> "Fields":
        """A copy without the `spent` fields, in which these roles have these values."""
        other, gone = copy(self), {*spent}
        other.values = {key: value for key, value in self.values.items() if key not in gone}
        other.names, other._chosen = dict(self.names), dict(self._chosen)
        for role, value in roles.items():
            if value is not None:
                key = other._chosen[role] = next(iter(self.candidates(role)), role)
                other.values[key] = value
                other.names.setdefault(key, key)
        return other

    def without_role(self) -> set[str]:
        roles = {*self._chosen, *(ROLE_OF.get(key, key) for key in self.values)}.intersection(ROLES)
        return self.values.keys() - {key for role in roles for key in self.candidates(role)}

    def candidates(self, role: str) -> list[str]:
        """The filled fields that could play `role`."""
        if role in self._chosen:
            key = self._chosen[role]
            return [] if is_empty(self.values.get(key)) else [key]
        names = (role,) if role in ADDED_ROLES else USUAL_NAMES.get(role, ())
        present = filter(self.values.__contains__, names)
        taken = self._chosen.values()
        return [key for key in present if key not in taken and not is_empty(self.values[key])]

    def get(self, role: str) -> Any:
        keys = self.candidates(role)
        if len(keys) > 1:
            first, second = (self.names[key] for key in keys[:2])
            raise InputError(
                f"both '{first}' and '{second}' could be the {role}; "
                f"choose one with `fields: {{{role}: {first}}}`"
            )
        return self.values[keys[0]] if keys else None

    def missing(self, role: str) -> InputError:
        wanted = [self._chosen[role]] if role in self._chosen else USUAL_NAMES[role]
        if blank := [self.names[key] for key in wanted if key in self.names]:
            return InputError(f"'{blank[0]}' is empty")
        if role in self._chosen:
            return InputError(f"there is no field '{wanted[0]}'{self.hint(wanted[0])}")
        return InputError(
            f"the case has no {role} among its fields ({', '.join(self.names.values())}); "
            f"name it {' or '.join(wanted)}, or set `fields: {{{role}: NAME}}`"
        )

    def hint(self, name: str) -> str:
        return suggest(name, self.names)
