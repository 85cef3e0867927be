"""An Inspect log, as one JSON document or as a `.eval` zip with a member for each sample."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from monitor.domain.hashes import digest
from monitor.errors import InputError
from monitor.transfer.readers.archives import open_zip
from monitor.transfer.readers.inspect_sample import (
    SAMPLE,
    cost_of,
    reported_sample,
    steady_hash,
    wording_of,
)
from monitor.transfer.readers.json_stream import Shape, keys, parts
from monitor.transfer.readers.report import (
    NoRunError,
    Report,
    Reported,
    Subject,
    model_name,
    name_of,
    time_of,
    total,
)
from monitor.transfer.readers.settings import kept_settings, settings_of, steady

HEADERS = ("header.json", "_journal/start.json")  # only the second, until the eval has ended
INVOCATION = ("eval_set_id", "run_id")  # an eval set goes on under one id when it is retried
HEADER: Mapping[str, Shape] = {
    **keys("status", "invalidated", "plan"),
    "eval": {
        **keys("task", "task_version", "created", "model", "config", *INVOCATION),
        "model_generate_config": True,
        "scorers": {**keys("name", "options"), "metrics": keys("name")},
    },
    "results": {"total_samples": True, "early_stopping": keys("manager")},
    "stats": keys("completed_at", "model_usage"),
}
LIMITS = ("message_limit", "token_limit", "time_limit", "working_limit", "cost_limit")
FIELD = re.compile(r"\{(\w+)")  # of a template
TEMPLATE_FILE = re.compile(r"[^\n{]+\.\w{1,8}")


def is_inspect_archive(archive: Any) -> bool:
    return not set(HEADERS).isdisjoint(archive.namelist())


def invocation(header: IO[bytes]) -> str | None:
    """What the logs of one command share."""
    for _, about in parts(header, {"eval": keys(*INVOCATION)}):
        return _invocation_in(about)
    return None


def _invocation_in(about: dict[str, Any]) -> str | None:
    return name_of(next(filter(None, map(about.get, INVOCATION)), None))


def open_header(archive: Any) -> Any:
    return archive.open(next(name for name in HEADERS if name in archive.namelist()))


def read_inspect_json(path: Path, report: Report) -> Iterator[Reported]:
    with path.open("rb") as file:
        # Samples are read with what `eval` and `plan` say, wherever those stand.
        about = list(islice(parts(file, {"eval": HEADER["eval"], "plan": True}), 2))
        file.seek(0)
        yield from _read(chain(about, parts(file, {**HEADER, "samples.item": SAMPLE})), report)


def read_inspect_archive(path: Path, report: Report) -> Iterator[Reported]:
    with open_zip(path) as archive:
        yield from _read(_members(archive), report)


def _members(archive: Any) -> Iterator[tuple[str, Any]]:
    """A member that was written twice is read as it was written last."""
    with open_header(archive) as file:
        yield from parts(file, HEADER)
    for name in dict.fromkeys(archive.namelist()):
        if name.startswith("samples/") and name.endswith(".json"):
            with archive.open(name) as file:
                yield from (("samples.item", sample) for _, sample in parts(file, {"": SAMPLE}))


def _read(found: Iterable[tuple[str, Any]], report: Report) -> Iterator[Reported]:
    header: dict[str, Any] = {}
    subject = Subject("", "")
    count, of_samples = 0, None
    systems: set[str] = set()
    frames: set[str] = set()  # the words around each question
    distinctions: dict[Any, tuple[str, ...]] = {}
    for key, value in found:
        if key == "samples.item":
            count += 1
            of_samples = total([of_samples, cost_of(value.get("model_usage"))])
            if wording := wording_of(value):
                systems.add(steady_hash(wording[0]))
                frames.add(steady_hash(wording[1]))
        else:
            header[key] = value or {}
        # A log that was cut off has no totals, and one without samples has nothing else.
        costs = of_samples, cost_of(header.get("stats", {}).get("model_usage"))
        report.spent_usd = max((cost for cost in costs if cost is not None), default=None)
        if key == "samples.item":
            fields = set(FIELD.findall(" ".join(_templates(header))))
            one = reported_sample(value, header["eval"], subject, fields)
            # A sample's epochs are one case, even if their prompts differ.
            known = value["id"], one.result.case_hash
            one.distinctions = distinctions.setdefault(known, one.distinctions)
            yield one
    about = header["eval"]
    report.time = time_of(header.get("stats", {}).get("completed_at") or about.get("created"))
    report.invocation = _invocation_in(about)
    _check_whole(header, count)
    subject.suite = name_of(about["task"]) or "inspect"
    subject.model = model_name(about.get("model"))
    subject.setup = _setup(header, systems, frames)
    subject.settings = kept_settings(_by_name(_settings(header)))
    subject.prompt_names = (f"{subject.suite}-{subject.setup[:6]}",)


def _check_whole(header: dict[str, Any], count: int) -> None:
    if (status := header.get("status") or "started") != "success":
        raise NoRunError(
            f"the eval did not finish: its status is '{name_of(status)}'; "
            "`inspect eval-retry` can finish it"
        )
    if header.get("invalidated"):
        raise NoRunError("samples of this log were invalidated; run `inspect eval-retry` on it")
    if not count:
        raise NoRunError("the log holds no samples; run Inspect without --no-log-samples")
    results = header.get("results", {})
    if count < (planned := results.get("total_samples") or 0) and not results.get("early_stopping"):
        raise InputError(f"the log holds only {count:,} of its {planned:,} samples")


def _templates(header: dict[str, Any]) -> list[str]:
    """The text of each, or else only its file's path."""
    steps = header.get("plan", {}).get("steps") or ()
    given = ((step.get("params") or {}).get("template") for step in steps)
    return [one for one in given if isinstance(one, str)]


def _setup(header: dict[str, Any], systems: set[str], frames: set[str]) -> str:
    text = settings_of(_settings(header))
    has_file = any(TEMPLATE_FILE.fullmatch(one) for one in _templates(header))
    return digest([text, _shared(systems), _shared(frames) if has_file else None])


def _settings(header: dict[str, Any]) -> dict[str, Any]:
    """Not the task's arguments, which may only shuffle or choose its samples."""
    about, plan = header["eval"], header.get("plan", {})
    return {
        "version": about.get("task_version"),
        "steps": [[step.get("solver"), _parameters(step)] for step in plan.get("steps") or ()],
        "generation": (about.get("model_generate_config") or {}) | (plan.get("config") or {}),
        "limits": {name: (about.get("config") or {}).get(name) for name in LIMITS},
        "scorers": [[one.get("name"), one.get("options")] for one in about.get("scorers") or ()],
    }


def _by_name(settings: dict[str, Any]) -> dict[str, Any]:
    """So that an edit is told as one of `system_message.template`, and not of a list's item."""
    named = dict(settings)
    for key in ("steps", "scorers"):
        named[key] = [name for name, _ in settings[key]]
        named |= {str(name): options for name, options in settings[key]}
    return named


def _parameters(step: dict[str, Any]) -> dict[str, Any]:
    """A prompt that states today's date is not edited every day."""
    given = (step.get("params") or {}).items()
    return {
        name: steady(one) if name == "template" and isinstance(one, str) else one
        for name, one in given
    }


def _shared(hashes: set[str]) -> str:
    """Wording that differs between samples counts as none, since it is part of their questions."""
    return min(hashes) if len(hashes) == 1 else steady_hash([])
