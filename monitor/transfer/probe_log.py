"""The probe log: JSON Lines, with one request a line. And the changes that a log shows."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TextIO

from pydantic import ConfigDict, Field, ValidationError

from monitor.detection.probe.detector import ProbeDetector
from monitor.domain.probe import Change, Check, ProbeReply
from monitor.domain.record import Record
from monitor.errors import InputError
from monitor.files import ENCODING_FLAG, open_text

Name = Annotated[str, Field(min_length=1)]
CheckKey = tuple[str, str]  # an endpoint and a label
NO_TIME = datetime.min.replace(tzinfo=UTC)


class LoggedRequest(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    endpoint: Name
    check: Name
    time: datetime | None = None
    prompt: str
    answer: str | None = None
    logprobs: dict[str, float | None] | None = None
    input_tokens: Annotated[int, Field(ge=0, le=10**9)] | None = None
    passed: bool | None = None
    served_model: str | None = None
    setup: str | None = None

    def reply(self) -> ProbeReply:
        known = {token: one for token, one in (self.logprobs or {}).items() if one is not None}
        return ProbeReply(
            prompt=self.prompt,
            answer=self.answer,
            logprobs=known or None,
            input_tokens=self.input_tokens,
            passed=self.passed,
            served_model=self.served_model,
        )


class LoggedChange(Change):
    endpoint: str
    time: datetime | None  # of the check that opened it


class Backtest(Record):
    changes: list[LoggedChange]
    checks: int
    unwatched: list[str]  # endpoints whose checks never made a baseline


def write_log(checks: Iterable[Check], out: TextIO) -> None:
    for check in checks:
        time = check.time.isoformat()
        place = {"endpoint": check.endpoint, "check": check.id or time, "time": time}
        setup = {"setup": check.setup} if check.setup else {}
        for reply in check.replies:
            known = json.loads(reply.model_dump_json(exclude_none=True))  # -inf becomes null
            line = place | {"prompt": reply.prompt, "answer": None} | known | setup
            out.write(json.dumps(line) + "\n")


def read_log(path: Path, encoding: str | None = None) -> Iterator[Check]:
    """Each endpoint's checks in the order of their times, whatever the order of the lines.

    The file is read twice. The first pass finds any fault before the slow work starts, and counts
    each check's lines, so that the second holds a check only until it is whole and its turn has
    come. For a file in order, that is one check for each endpoint.
    """
    with open_text(path, encoding, named_by=ENCODING_FLAG) as file:
        awaited, times = _index(_lines(file, path))
        if not awaited:
            raise InputError("the probe log is empty", path)
        turns: dict[str, deque[CheckKey]] = defaultdict(deque)
        for key in sorted(times, key=times.__getitem__):
            turns[key[0]].append(key)
        file.seek(0)
        held: dict[CheckKey, Check] = {}
        for line in _lines(file, path):
            key = line.endpoint, line.check
            if not awaited[key]:  # written since the first pass
                continue
            if key not in held:
                held[key] = Check(
                    id=line.check, endpoint=line.endpoint, time=times[key], setup=line.setup
                )
            held[key].replies.append(line.reply())
            awaited[key] -= 1
            queue = turns[line.endpoint]
            while queue and not awaited[queue[0]]:
                yield held.pop(queue.popleft())


def backtest(checks: Iterable[Check]) -> Backtest:
    """What the service would have announced."""
    detectors: dict[str, tuple[str | None, ProbeDetector]] = {}
    changes, watched, count = [], set(), 0
    for check in checks:
        count += 1
        if check.endpoint not in detectors or detectors[check.endpoint][0] != check.setup:
            detectors[check.endpoint] = check.setup, ProbeDetector(None)
        reading = detectors[check.endpoint][1].observe(check)
        if reading.state != "learning" and reading.distance is not None:
            watched.add(check.endpoint)
        if reading.change and not reading.change.routine:
            time = None if check.time == NO_TIME else check.time.astimezone(UTC)
            changes.append(LoggedChange(endpoint=check.endpoint, time=time, **dict(reading.change)))
    changes.sort(key=lambda change: (change.time or NO_TIME, change.endpoint))
    return Backtest(changes=changes, checks=count, unwatched=sorted(detectors.keys() - watched))


def _index(lines: Iterable[LoggedRequest]) -> tuple[Counter[CheckKey], dict[CheckKey, datetime]]:
    """Each check's number of lines and first time. One with no time follows the one above it."""
    counts: Counter[CheckKey] = Counter()
    known: dict[CheckKey, datetime] = {}
    for line in lines:
        key = line.endpoint, line.check
        counts[key] += 1
        if line.time:
            time = line.time.replace(tzinfo=line.time.tzinfo or UTC)
            known[key] = min(time, known.get(key, time))
    times: dict[CheckKey, datetime] = {}
    above: dict[str, datetime] = {}
    for key in counts:
        times[key] = above[key[0]] = known.get(key) or above.get(key[0], NO_TIME)
    return counts, times


def _lines(file: TextIO, path: Path) -> Iterator[LoggedRequest]:
    for number, saved in enumerate(file, 1):
        if not (text := saved.lstrip("\ufeff").strip()):  # files that were joined keep their marks
            continue
        try:
            yield LoggedRequest.model_validate_json(text)
        except ValidationError as error:
            raise InputError(_cause(error), path, number) from None


def _cause(error: ValidationError) -> str:
    fault = error.errors()[0]
    field = ".".join(map(str, fault["loc"]))
    if not field:
        detail = fault["msg"].replace(" at line 1 column ", " at column ")
        return f"a probe log has one JSON object on each line ({detail})"
    if fault["type"] == "missing" or fault["input"] is None:
        return f"'{field}' is missing; each line needs endpoint, check and prompt"
    return f"'{field}' is {str(fault['input'])[:40]!r}: {fault['msg']}"
