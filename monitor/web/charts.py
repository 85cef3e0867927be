"""Laying out charts, which charts.html draws as SVG and the stylesheet colours.

Places are percentages of the plot, so a chart fits any width while its text keeps its size. Each
run takes one step, since confirmation runs come seconds apart and scheduled ones hours apart.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, groupby
from math import ceil, floor, log10
from typing import NamedTuple

from monitor.domain.metrics import SHARE, Unit
from monitor.domain.run import RunSummary
from monitor.history.notes import MARK_KIND, MARKED
from monitor.history.trends import Mark, Trend

COLUMNS = 100  # with more runs than this, neighbours share a column
TIME_LABELS = 4  # of two short lines each, which fit on a phone
VALUE_STEPS = 4
NUMBER_WIDTH = 7  # of a note's number, on a phone
LEAST_SPAN = 0.1  # of a value axis, as a share of its top, so that noise looks like noise

Point = tuple[float, float]


class Label(NamedTuple):
    at: float
    lines: tuple[str, ...]


class Stretch(NamedTuple):
    start: float
    length: float


class Column(NamedTuple):
    """One run, or several neighbours, which the worst of them stands for."""

    stretch: Stretch
    runs: int
    run: RunSummary
    value: float
    point: Point


class Flag(NamedTuple):
    """The marks of one kind that fall just before the same run."""

    at: float
    kind: str
    marks: list[Mark]


class Footnote(NamedTuple):
    """Notes that lie too close for a number each. The key gives their text under that number."""

    at: float
    number: int
    marks: list[Mark]


@dataclass(frozen=True)
class Chart:
    trend: Trend
    path: str
    columns: list[Column]
    value_labels: list[Label]
    time_labels: list[Label]
    band: Stretch | None
    incidents: list[Stretch]
    unmeasured: list[Stretch]
    flags: list[Flag]
    footnotes: list[Footnote]
    has_earlier_notes: bool


def over_time(trend: Trend, marks: Sequence[Mark] = (), notes: Sequence[Mark] = ()) -> Chart | None:
    """None without runs. Marks outside the time of the runs are left out.

    Such notes stand at the edge, since whoever notes a deploy looks for it before the next run.
    """
    if not trend.runs:
        return None
    usual = sorted(trend.usual)
    usual = usual[len(usual) // 20 : len(usual) - len(usual) // 20]
    known = [value for value in trend.values if value is not None]
    ticks = value_ticks(trend.measure.unit, [*known, *usual] or [0])
    times, step = [run.time for run in trend.runs], 100 / len(trend.runs)

    def height(value: float) -> float:
        return 100 * (ticks[-1] - value) / (ticks[-1] - ticks[0])

    is_troubled = [False] * len(times)
    for _, start, end in trend.periods:
        for at in range(bisect_left(times, start), bisect_left(times, end) if end else len(times)):
            is_troubled[at] = True
    inside = [mark for mark in marks if times[0] <= mark.time <= times[-1]]
    placed = defaultdict(list)
    for mark in (*inside, *notes[-MARKED:]):
        placed[bisect_left(times, mark.time) * step, mark.kind].append(mark)
    flags = [Flag(at, kind, own) for (at, kind), own in placed.items()]
    columns, points = _columns(trend, height)
    top, bottom = (height(usual[-1]), height(usual[0])) if usual else (0, 0)
    return Chart(
        trend=trend,
        path=path_of(points),
        columns=columns,
        value_labels=[Label(height(tick), (trend.measure.show(tick),)) for tick in ticks],
        time_labels=time_labels(times),
        band=Stretch(top, bottom - top) if usual else None,
        incidents=_stretches(is_troubled),
        unmeasured=_stretches([run.verdict == "unmeasured" for run in trend.runs]),
        flags=flags,
        footnotes=_footnotes(flags),
        has_earlier_notes=len(notes) > MARKED,
    )


def _footnotes(flags: Sequence[Flag]) -> list[Footnote]:
    found: list[Footnote] = []
    for flag in sorted(flag for flag in flags if flag.kind == MARK_KIND):
        if not found or flag.at - found[-1].at >= NUMBER_WIDTH:
            found.append(Footnote(flag.at, len(found) + 1, []))
        found[-1].marks.extend(flag.marks)
    return found


def sparkline(shares: Sequence[float | None]) -> str | None:
    """The path of a line without axes."""
    if len(known := [share for share in shares if share is not None]) < 2:
        return None
    top, step = max(known), 100 / (len(shares) - 1)
    span = max(top - min(known), LEAST_SPAN)
    return path_of(
        None if share is None else (at * step, 100 * (top - share) / span)
        for at, share in enumerate(shares)
    )


def _columns(
    trend: Trend, height: Callable[[float], float]
) -> tuple[list[Column], list[Point | None]]:
    """The line passes through each column's lowest and highest run. A mean would hide a bad one."""
    total = len(trend.runs)
    size, step = ceil(total / COLUMNS), 100 / total
    columns, points = [], list[Point | None]()
    for first in range(0, total, size):
        own = trend.values[first : first + size]
        if not (known := [(value, at) for at, value in enumerate(own, first) if value is not None]):
            points.append(None)
            continue
        ends = {at: ((at + 0.5) * step, height(value)) for value, at in (min(known), max(known))}
        points += sorted(ends.values())
        value, at = min(known) if trend.measure.worse == "lower" else max(known)
        stretch = Stretch(first * step, len(own) * step)
        columns.append(Column(stretch, len(own), trend.runs[at], value, ends[at]))
    return columns, points


def path_of(points: Iterable[Point | None]) -> str:
    """None breaks the line. The closing `h0` gives a lone point a dot."""
    return "".join(
        "M" + " ".join(f"{x:.2f},{y:.1f}" for x, y in filter(None, part)) + "h0"
        for is_known, part in groupby(points, key=bool)
        if is_known
    )


def _stretches(is_inside: Sequence[bool]) -> list[Stretch]:
    step = 100 / len(is_inside)
    groups = groupby(range(len(is_inside)), key=is_inside.__getitem__)
    parts = (list(places) for inside, places in groups if inside)
    return [Stretch(part[0] * step, len(part) * step) for part in parts]


def value_ticks(unit: Unit, values: Sequence[float]) -> list[float]:
    """Round numbers that enclose the values, in steps that the unit's format can tell apart."""
    low, high = min(values), max(values)
    span = LEAST_SPAN * (1 if unit is SHARE else high or 1)
    low = max(min(low, high - span), 0)
    high = max(high, low + span)
    powers = count(floor(log10((high - low) / VALUE_STEPS)))
    steps = (size * 10.0**power for power in powers for size in (1, 2, 5))
    while True:
        step = next(steps)
        first = floor(low / step + 1e-9)
        last = max(ceil(high / step - 1e-9), first + 1)
        # Of any four ticks in steps finer than the format, two are shown alike.
        tried = range(first, max(last, first + 3) + 1)
        is_distinct = len({unit.show(step * times) for times in tried}) == len(tried)
        if is_distinct and last - first <= VALUE_STEPS:
            return [step * times for times in range(first, last + 1)]


def time_labels(times: Sequence[datetime]) -> list[Label]:
    """The day, above the coarsest of year, minute and second that tells the labels apart."""
    places = sorted({int(len(times) * (part + 0.5) / TIME_LABELS) for part in range(TIME_LABELS)})
    is_long = times[-1] - times[0] > timedelta(days=20)
    for detail in ("%Y", "%H:%M", "%H:%M:%S")[0 if is_long else 1 :]:
        labels = {(f"{times[at]:%d %b}", f"{times[at]:{detail}}"): at for at in places}
        if len(labels) == len(places):
            break
    return [Label(100 * (at + 0.5) / len(times), lines) for lines, at in labels.items()]
