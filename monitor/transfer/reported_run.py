"""The results of some files, put together as one run."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from monitor import __version__
from monitor.config.shown_settings import shown_settings
from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade
from monitor.domain.hashes import digest, pin_of
from monitor.domain.reply import Reply
from monitor.domain.result import Result
from monitor.domain.run import RunConfig
from monitor.endpoints.redaction import MASK, URL_PASSWORD, Redactor, secrets_among
from monitor.errors import InputError
from monitor.formats import iso, shorten
from monitor.graders.refusal import is_refusal
from monitor.store import results, setups
from monitor.store.database import Connection
from monitor.transfer.readers.report import Report
from monitor.transfer.spool import Entry, Spool

BATCH = 200  # results, each of which may have several texts of the longest length
MOST_ALONE = 0.8  # the share of groups that may have only one case


@dataclass
class ReadFile:
    report: Report
    entries: list[Entry]

    @property
    def content_hash(self) -> str:
        subjects = {entry.subject for entry in self.entries}
        about = sorted({(one.setup, one.model or "") for one in subjects})
        time = self.report.time and iso(self.report.time)
        return digest([time, about, sorted(entry.content for entry in self.entries)], 64)


def unmasked(text: str) -> str:
    return text


def masking_what_is_known() -> Callable[[str], str]:
    """For files from elsewhere. In a pipeline, this process has the variables that the tool had."""
    redactor = Redactor(secrets_among(os.environ))
    return lambda text: URL_PASSWORD.sub(rf"\1{MASK}@", redactor.answer(text))


class ReportedRun:
    """Valid while the ResultFiles that made it is open."""

    def __init__(self, files: Sequence[ReadFile], spool: Spool, model_version: str | None) -> None:
        self._spool, self._model_version = spool, model_version
        by_content = {file.content_hash: file for file in files}
        self.content_hash: str = digest(sorted(by_content), 64)
        times = [file.report.time for file in files if file.report.time]
        self.time: datetime | None = max(times, default=None)
        self._files = dict(sorted(by_content.items(), key=_by_suite))
        self._entries = _named_apart(
            [
                entry
                for file in self._files.values()
                for entry in sorted(file.entries, key=lambda entry: entry.order)
            ]
        )
        # Its other values go too: on a scale of 1 to 5, a 1 would look perfect.
        self._left_out = {name for entry in self._entries for name, _ in entry.out_of_range}
        self._check_gradable()
        self.warnings: list[str] = [
            f"The score '{name}' is left out, since it does not always lie from 0 to 1."
            for name in sorted(self._left_out)
        ]
        subjects = {entry.subject for entry in self._entries}
        distinct = sorted({one.setup for one in subjects})
        hashes = {entry.case_hash for entry in self._entries}
        revisions = {file.report.refusal_revision for file in files}
        self.config = RunConfig(
            model=next((one.model for one in subjects if one.model), None),
            evalset=shorten(", ".join(sorted({one.suite for one in subjects})), 100),
            evalset_pin=pin_of(hashes),
            setup=distinct[0] if len(distinct) == 1 else digest(distinct),
            repeats=round(len(self._entries) / len(hashes)),
            product_version=__version__,
            refusal_revision=revisions.pop() if len(revisions) == 1 else None,
        )

    def has_several_runs(self) -> bool:
        """Whether one command mostly repeats the cases of others. Shards may share a few."""
        asked: defaultdict[str, set[object]] = defaultdict(set)
        for content_hash, file in self._files.items():
            own = ((entry.case_hash, entry.distinctions[:1]) for entry in file.entries)
            asked[file.report.invocation or content_hash].update(own)
        times = Counter(case for cases in asked.values() for case in cases)
        return any(
            2 * sum(times[one] > 1 for one in cases) > len(cases) for cases in asked.values()
        )

    def store(self, connection: Connection, run_id: str, masked: Callable[[str], str]) -> None:
        assert self.config.setup
        if settings := self._settings():
            shown = shown_settings(settings, lambda text: masked(text) != text)
            setups.add(connection, self.config.setup, shown)
        for some, cases in self.batches(masked):
            results.add_cases(connection, self.config.setup, cases)
            results.add(connection, run_id, some)

    def _settings(self) -> dict[str, Any]:
        """Of one suite, or else of each under its name."""
        subjects = sorted({entry.subject for entry in self._entries}, key=lambda one: one.setup)
        by_suite = {one.suite: one.settings for one in subjects if one.settings is not None}
        return next(iter(by_suite.values())) if len(by_suite) == 1 else by_suite

    def batches(
        self, masked: Callable[[str], str] = unmasked
    ) -> Iterator[tuple[list[Result], list[Case]]]:
        """The results with their text, and those of their cases that have any."""
        positions: dict[str, int] = {}
        repeats: Counter[str] = Counter()
        for start in range(0, len(self._entries), BATCH):
            some, cases = [], []
            for entry in self._entries[start : start + BATCH]:
                result, case = self._spool.get(entry, masked)
                _drop_scores(result, self._left_out)
                result.position = positions.setdefault(entry.case_hash, len(positions))
                result.repeat = repeats[entry.case_hash]
                repeats[entry.case_hash] += 1
                if self._model_version and result.reply_status not in ("error", "unsupported"):
                    result.served_model = self._model_version
                some.append(result)
                if case and not result.repeat:
                    cases.append(case)
            yield some, cases

    def without_text(self) -> list[Result]:
        blank = dict.fromkeys(("output", "reasoning", "refusal", "error", "grade_reason"))
        return [
            replace(result, tool_calls=None, transcript=None, **blank)  # type: ignore[arg-type]
            for some, _ in self.batches()
            for result in some
        ]

    def _check_gradable(self) -> None:
        first = next((entry for entry in self._entries if entry.out_of_range), None)
        if first and not any(one.is_graded for some, _ in self.batches() for one in some):
            name, value = first.out_of_range[0]
            raise InputError(
                f"the score '{name}' of '{first.case}' is {value:g}; scale it to lie from 0 to 1, "
                "with higher as better"
            )


def _drop_scores(result: Result, names: set[str]) -> None:
    if names.isdisjoint(result.scores):
        return
    kept = {name: value for name, value in result.scores.items() if name not in names}
    grade = CaseGrade(
        result.correct, result.grade_reason or "", result.judge_model, result.judge_cost_usd, kept
    )
    reply = Reply(text=result.output or "")
    result.set_grade(grade, lambda: is_refusal(reply))


def _by_suite(pair: tuple[str, ReadFile]) -> tuple[str, str]:
    content_hash, file = pair
    return file.entries[0].subject.suite, content_hash


def _named_apart(entries: list[Entry]) -> list[Entry]:
    """Each case gets a hash and an id of its own, neither of which depends on the order."""
    entries = [replace(entry) for entry in entries]
    for level in range(max(len(entry.distinctions) for entry in entries)):
        marked = [entry for entry in entries if level < len(entry.distinctions)]
        found = defaultdict(set)
        for entry in marked:
            found[entry.case_hash].add(entry.distinctions[level])
        for entry in marked:
            if len(found[entry.case_hash]) > 1:
                entry.case_hash = digest([entry.case_hash, entry.distinctions[level]])
    has_groups = _has_groups(entries)
    ids: dict[str, str] = {}
    for entry in entries:
        entry.group = entry.group if has_groups else None
        ids[entry.case_hash] = min(entry.case, ids.get(entry.case_hash, entry.case))
    sharing = Counter(ids.values())
    for entry in entries:
        name = ids[entry.case_hash]
        entry.case = name if sharing[name] == 1 else f"{name} {entry.case_hash[:6]}"
    return entries


def _has_groups(entries: list[Entry]) -> bool:
    """Jest gives each test a class of its own, which makes no category."""
    sizes = Counter(group for group, _ in {(one.group, one.case_hash) for one in entries})
    alone = sum(size == 1 for size in sizes.values())
    return len(sizes) > 1 and alone <= MOST_ALONE * len(sizes)
