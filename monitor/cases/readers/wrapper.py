"""An object that wraps its list of cases, as BIG-Bench-Hard's files do."""

from typing import Any

from monitor.cases.delimited import name_key
from monitor.cases.fields import ROLE_OF
from monitor.errors import InputError

USUAL_KEYS = ("cases", "examples", "samples", "tests", "data", "items", "rows", "questions")
SETTINGS = ("prompt", "system", "fields", "grader", "blind", "pin", "chunk_budget")
NOT_A_CASE = "a case must be an object of fields, such as input and expected"


def wrapped_key(document: dict[str, Any]) -> str | None:
    """The key that holds the cases, or None when the object is a case itself."""
    lists = [
        key
        for key, value in document.items()
        if isinstance(value, list)
        and name_key(key) not in ROLE_OF
        and (isinstance(value[0], dict) if value else name_key(key) in USUAL_KEYS)
    ]
    if not lists:
        return None
    roles = {ROLE_OF.get(name_key(key)) for key in document}
    if "expected" in roles:
        return None
    usual = [key for key in lists if name_key(key) in USUAL_KEYS]
    if not usual and "input" in roles:
        return None
    if len(usual or lists) > 1:
        names = " and ".join(f"'{key}'" for key in usual or lists)
        raise InputError(f"the cases could be under {names}; keep one, or name it 'cases'")
    return (usual or lists)[0]


def refuse_settings(document: dict[str, Any]) -> None:
    """Settings beside the cases would be ignored, and the set graded in a way nobody meant."""
    for key in SETTINGS:
        if key in document:
            raise InputError(f"'{key}' has no effect in a cases file; move it to an evalset.yaml")
