"""A set's questions apart from its answers: reading, sampling and writing them."""

import json
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from monitor.cases.evalset import EvalSet
from monitor.cases.fields import USUAL_NAMES
from monitor.cases.load import SPEC_NAMES, load_evalset
from monitor.cases.records import YAML_SUFFIXES
from monitor.config.evalset import EvalSetSpec
from monitor.config.templates import name_key
from monitor.config.yaml_file import read_yaml
from monitor.domain.case import Case
from monitor.domain.hashes import digest
from monitor.domain.values import is_empty, structure_in
from monitor.errors import InputError
from monitor.graders.base import Grader
from monitor.graders.registry import GRADERS

ANY_CASE = {"type": "no_worse", "endpoint": "judge"}  # loads a case with or without an answer


def load_questions(source: str | EvalSetSpec, folder: Path) -> EvalSet:
    """Like `load_evalset`, but the set's own grader need not be able to grade the cases."""
    try:
        return load_evalset(source, folder)
    except InputError:
        spec, home = (source, folder) if isinstance(source, EvalSetSpec) else _spec(source, folder)
        if not (home / Path(spec.cases or "").expanduser()).is_file():
            raise
        return load_evalset(spec.model_copy(update={"grader": ANY_CASE, "pin": None}), home)


def _spec(source: str, folder: Path) -> tuple[EvalSetSpec, Path]:
    path = folder / Path(source).expanduser()
    path = next((path / name for name in SPEC_NAMES if (path / name).is_file()), path)
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        file = read_yaml(path)
        if isinstance(file.data, dict) and "cases" in file.data:
            if isinstance(file.data["cases"], list):
                file.data |= {"cases": path.name, "encoding": None}
            return file.validate(EvalSetSpec), path.parent
    return EvalSetSpec(cases=source), folder


def distinct(cases: Iterable[Case]) -> list[Case]:
    """One case for each request, whatever its spacing and letter case: the last with an answer."""
    kept: dict[str, Case] = {}
    for case in cases:
        key = _likeness(case)
        if key not in kept or not is_empty(case.expected) or is_empty(kept[key].expected):
            kept[key] = case
    return list(kept.values())


def sample(cases: Sequence[Case], size: int, seed: int) -> list[Case]:
    """In their own order. Drawn by digest, so a log that has grown gives much the same sample."""
    order = sorted(range(len(cases)), key=lambda at: digest([seed, _likeness(cases[at])]))
    return [cases[at] for at in sorted(order[:size])]


def _likeness(case: Case) -> str:
    turns = [turn | {"content": _folded(turn.get("content"))} for turn in case.messages]
    return digest([turns, case.tools, case.response_schema, case.tool_results])


def _folded(content: Any) -> Any:
    if isinstance(content, list):
        return [_folded(p.get("text", p)) if isinstance(p, dict) else p for p in content]
    if isinstance(content, str):
        return [" ".join(unicodedata.normalize("NFC", content).casefold().split())]
    return content


def write_cases(path: Path, cases: Sequence[Case], sent_fields: Collection[str] = ()) -> None:
    """As JSON Lines that need no template or other file, and only if they read back the same.

    `sent_fields` are those that an application is sent beside the prompt.
    """
    rows = [_row(case, {name_key(name.split(".")[0]) for name in sent_fields}) for case in cases]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            lines = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
            draft.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
            _check_same(draft, cases, rows)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", path) from None


def _row(case: Case, sent: set[str]) -> dict[str, Any]:
    wanted = sent - {"input"} | {"metadata"}
    if any(GRADERS.get(spec["type"], Grader).needs_reference for spec in case.graders):
        wanted.add("grader")  # any other was chosen for the answer that is being replaced
    kept = {key: value for key, value in case.fields.items() if name_key(key) in wanted}
    row: dict[str, Any] = {"id": case.id, "category": case.category}
    text = case.messages[0].get("content")
    if any(name_key(key) in USUAL_NAMES["input"] for key in kept):
        pass  # the application is sent that field, and a case has only one input
    elif case.messages == ({"role": "user", "content": text},) and _is_plain(text):
        row["input"] = text
    else:
        row["messages"] = case.messages
    row |= {"tools": case.tools or None, "response_schema": case.response_schema}
    if case.tool_results:
        row |= {"tool_results": dict(case.tool_results), "max_steps": case.max_steps}
    row["expected"] = case.expected
    if isinstance(case.expected, list) and [spec["type"] for spec in case.graders] == ["tool_call"]:
        row["grader"] = "tool_call"  # a grader of references passes no reply that is a call
    return kept | {key: value for key, value in row.items() if value is not None}


def _is_plain(content: Any) -> bool:
    return not is_empty(content) and isinstance(structure_in(content), str)


def _check_same(draft: Path, cases: Sequence[Case], rows: Sequence[dict[str, Any]]) -> None:
    try:
        again = load_evalset(EvalSetSpec(cases=draft.name, grader=ANY_CASE), draft.parent).cases
    except InputError as error:
        raise InputError(f"these cases cannot be written as one file: {error.cause}") from None
    for case, other, row in zip(cases, again, rows, strict=True):
        names = ["tools", "response_schema", "tool_results", "expected"]
        if "input" in row or "messages" in row:
            names.append("messages")
        for name in names:
            if digest(getattr(case, name)) != digest(getattr(other, name)):
                raise InputError(f"the case '{case.id}' would be read back with other {name}")
