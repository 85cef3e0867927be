"""The JSON that `promptfoo eval -o` and `promptfoo export` write."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from monitor.domain.hashes import digest
from monitor.domain.values import as_text
from monitor.errors import InputError
from monitor.formats import shorten
from monitor.transfer.readers.json_stream import Shape, keys, parts
from monitor.transfer.readers.promptfoo_row import ROW, cost_of, reported_row
from monitor.transfer.readers.report import (
    NoRunError,
    Report,
    Reported,
    Subject,
    amount,
    model_name,
    name_of,
    time_of,
    tokens,
)
from monitor.transfer.readers.settings import kept_settings, settings_of, without_keys

Json = dict[str, Any]

ROWS = "results.results.item"
SHAPES: Mapping[str, Shape] = {
    ROWS: ROW,
    "results.prompts": keys("raw", "label", "config"),
    "results.stats": keys("successes", "failures", "errors", "durationMs"),
    "config.defaultTest.options": keys("prefix", "suffix", "transform", "transformVars"),
    **keys("results.timestamp", "config.description", "config.providers"),
    "metadata.promptfooVersion": True,
}
TIMED_SINCE = (0, 121)  # from this version at the latest, an eval that ended has a duration
MAX_LABEL = 60
MAX_COLUMNS = 1000


class Column(NamedTuple):
    """One provider with one prompt."""

    number: int | None
    provider: str | None
    provider_label: str | None
    prompt_label: str | None


def read_promptfoo(path: Path, report: Report) -> Iterator[Reported]:
    about: Json = {}
    subjects: dict[Column, Subject] = {}
    count, last_error = 0, None
    with path.open("rb") as file:
        for key, value in parts(file, SHAPES):
            if key != ROWS:
                about[key] = value
                continue
            if len(subjects) > MAX_COLUMNS:
                raise InputError(f"the file has over {MAX_COLUMNS:,} pairs of provider and prompt")
            count += 1
            last_error = (value.get("response") or {}).get("error") or last_error
            report.spend(cost_of(value))
            column = _column(value)
            subject = subjects.setdefault(column, Subject("", ""))
            yield reported_row(value, subject, as_text(_prompt(about, column).get("raw")))
    stats = about.get("results.stats") or {}
    if started := time_of(about.get("results.timestamp")):
        report.time = started + timedelta(milliseconds=amount(stats.get("durationMs")) or 0)
    _check_whole(about, stats, count, last_error)
    _describe(subjects, about)


def _column(row: Json) -> Column:
    provider, prompt = row.get("provider") or {}, row.get("prompt") or {}
    model, label = model_name(provider.get("id")), model_name(provider.get("label"))
    return Column(tokens(row.get("promptIdx")), model, label, name_of(prompt.get("label")))


def _prompt(about: Json, column: Column) -> Json:
    prompts = about.get("results.prompts") or []
    listed = [] if column.number is None else prompts[column.number : column.number + 1]
    return listed[0] if listed else {"raw": column.prompt_label}


def _check_whole(about: Json, stats: Json, count: int, last_error: Any) -> None:
    version = re.findall(r"\d{1,6}", as_text(about.get("metadata.promptfooVersion")))
    if tuple(map(int, version[:2])) >= TIMED_SINCE and stats.get("durationMs") is None:
        why = f" after '{shorten(without_keys(as_text(last_error)), 100)}'" if last_error else ""
        raise NoRunError(f"the eval stopped early{why}; `promptfoo eval --resume` can finish it")
    counted = tokens(*(stats.get(name) for name in ("successes", "failures", "errors"))) or 0
    if count < counted:
        raise InputError(f"the file holds only {count:,} of its {counted:,} results")


def _describe(subjects: dict[Column, Subject], about: Json) -> None:
    numbers: dict[str | None, int] = {}  # of the prompts, by label
    seen: Counter[object] = Counter()
    twins = Counter(column[1:] for column in subjects)
    for column in sorted(subjects, key=lambda column: column.number or 0):
        subject, prompt = subjects[column], _prompt(about, column)
        twin = seen[column[1:]]  # one provider may be listed twice, with other settings
        seen[column[1:]] += 1
        subject.suite = name_of(about.get("config.description")) or "promptfoo"
        subject.model, subject.model_label = column.provider, column.provider_label
        if twins[column[1:]] > 1:
            subject.model_label = f"{column.provider_label or column.provider}#{twin + 1}"
        number = numbers.setdefault(column.prompt_label, len(numbers) + 1)
        subject.prompt_names = _prompt_names(column.prompt_label or "", prompt, number)
        settings = {
            "prompt": [prompt.get("raw"), prompt.get("config") or {}],
            "options": about.get("config.defaultTest.options"),
            "generation": _provider_settings(about.get("config.providers"), column, twin),
        }
        subject.setup = digest(settings_of(settings))
        named = {"prompt": prompt.get("raw"), "prompt_config": prompt.get("config")}
        subject.settings = kept_settings(settings | named)


def _prompt_names(label: str, prompt: Json, number: int) -> tuple[str, ...]:
    """Unless a prompt is given a label, that is its text, after its file's name if it has one."""
    by_number = f"prompt-{number}"
    start = (name_of(prompt.get("raw")) or "")[:20]
    if label and len(label) <= MAX_LABEL and not (len(start) > 10 and start in label):
        return label, by_number
    return by_number, label, label.partition(": ")[0]


def _provider_settings(providers: Any, column: Column, twin: int) -> Json:
    """A provider is written as an id, as an object with one, or as an object under one."""
    found = []
    for entry in providers if isinstance(providers, list) else [providers]:
        if not isinstance(entry, dict):
            entry = {"id": entry}
        elif "id" not in entry and len(entry) == 1:
            ((key, own),) = entry.items()
            entry = {"id": key} | (own if isinstance(own, dict) else {})
        label, given = model_name(entry.get("label")), model_name(entry.get("id")) or ""
        # promptfoo reports some ids in another spelling, which keeps the model's name.
        is_named = given.rpartition(":")[2] == (column.provider or "").rpartition(":")[2]
        if label == column.provider_label and (label or is_named):
            found.append({name: entry.get(name) for name in ("config", "transform")})
    return found[twin] if twin < len(found) else {}
