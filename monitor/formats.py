"""Numbers and times for people, the same in alerts, tables and pages. Unknown is a dash."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

# Characters that could steer a terminal or reorder the text around them.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MARKUP = str.maketrans({"<": "‹", "`": "'", "*": "∗"})
ZERO_WIDTH = "\u200b"


def plain(text: object) -> str:
    """With a visible mark in place of each control character."""
    return CONTROL.sub("\ufffd", str(text))


def defuse(text: str) -> str:
    """Text from a model or a server, on one line and unable to mention, link or inject markup."""
    line = CONTROL.sub("", re.sub(r"\s+", " ", text)).translate(MARKUP)
    return re.sub(r"(@|\](?=\()|:(?=//))", rf"\1{ZERO_WIDTH}", line)


def iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def read_time(cell: str) -> datetime:
    """ISO 8601, which is UTC unless it says otherwise, or Unix time."""
    text = re.sub(r"(?i)\s*(UTC|GMT|z)$", "Z", cell.strip())
    text = re.sub(r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3", re.sub(r" (\d:)", r" 0\1", text))
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    raise ValueError("should be a time in ISO 8601, such as 2026-01-31T18:00:00Z")


def moment(time: datetime | None) -> str:
    return "-" if time is None else time.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:z.{digits}%}"


def signed(value: float, digits: int = 0) -> str:
    """A change. One that rounds to nothing has no direction, and so no sign."""
    text = f"{value:+,.{digits}f}"
    return text if round(value, digits) else text[1:]


def points(change: float) -> str:
    """A change of a share, such as `-2.5` for 90% to 87.5%."""
    return signed(100 * change, 1)


def growth(before: float | None, after: float | None) -> str:
    """A change as a percentage of what was before."""
    return f"{signed(100 * (after / before - 1))}%" if before and after is not None else "-"


def named_scores(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {percent(score)}" for name, score in sorted(scores.items()))


def quality(accuracy: float | None, scores: Mapping[str, float]) -> str:
    """Accuracy and scores, such as `91.0%, f1 84.2%`."""
    if not scores:
        return percent(accuracy)
    return named_scores(scores) if accuracy is None else f"{accuracy:.1%}, {named_scores(scores)}"


def milliseconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f} ms" if value < 1000 else f"{value / 1000:.2f} s"


def dollars(value: float | None) -> str:
    if value is None:
        return "-"
    if value == 0 or abs(value) >= 0.1:
        return f"${value:z,.2f}"
    leading_zeros = -int(f"{value:e}".partition("e")[2]) - 1
    return f"${value:.{leading_zeros + 2}f}"


def whole(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.0f}"


def span(length: timedelta) -> str:
    seconds = abs(length.total_seconds())
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"
