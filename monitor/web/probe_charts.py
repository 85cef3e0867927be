"""Laying out a probe's distance. Unlike runs, checks are placed by time, so a silence is a gap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import quantiles
from typing import NamedTuple

from monitor.domain.metrics import Unit
from monitor.domain.probe import Check
from monitor.history.probe_status import (
    SILENT_INTERVALS,
    SILENT_SLACK,
    SPANS,
    ProbeTrend,
    change_marks,
)
from monitor.store.probe_history import Span
from monitor.web.charts import Flag, Label, Point, Stretch, path_of, time_labels, value_ticks
from monitor.web.render import distance

DISTANCE = Unit(distance)
LEAST_TOP = 0.1  # of the axis, so that the noise of a steady endpoint looks like noise
LEAST_WIDTH = 0.8


class CheckColumn(NamedTuple):
    stretch: Stretch
    span: Span


@dataclass(frozen=True)
class DistanceChart:
    path: str
    usual_path: str
    columns: list[CheckColumn]
    value_labels: list[Label]
    time_labels: list[Label]
    flags: list[Flag]


def distance_over_time(trend: ProbeTrend) -> DistanceChart | None:
    if not (spans := trend.spans):
        return None
    start = spans[0].first
    length = max((trend.silent_until or spans[-1].last) - start, timedelta(seconds=1))
    top = max(value or 0 for one in spans for value in (one.distance, one.usual_distance))
    ticks = value_ticks(DISTANCE, [0, max(top, LEAST_TOP)])

    def place(time: datetime) -> float:
        return 100 * (time - start) / length

    def height(value: float) -> float:
        return 100 * (1 - value / ticks[-1])

    def line(value_of: Callable[[Span], float | None]) -> str:
        def point(span: Span | None) -> Point | None:
            if span is None or (value := value_of(span)) is None:
                return None
            return (place(span.first) + place(span.last)) / 2, height(value)

        return path_of(map(point, _with_gaps(spans)))

    def stretch(span: Span) -> Stretch:
        width = max(place(span.last) - place(span.first), LEAST_WIDTH)
        return Stretch(max(place(span.last) - width, 0), width)

    marks = [mark for mark in change_marks(trend.changes) if mark.time >= start]
    return DistanceChart(
        path=line(lambda span: span.distance),
        usual_path=line(lambda span: span.usual_distance),
        columns=[CheckColumn(stretch(span), span) for span in spans],
        value_labels=[Label(height(tick), (f"{tick:g}",)) for tick in ticks],
        time_labels=time_labels([start + length * (part + 0.5) / 100 for part in range(100)]),
        flags=[Flag(place(mark.time), mark.kind, [mark]) for mark in marks],
    )


def distance_sparklines(checks: Sequence[Check]) -> tuple[str, str] | None:
    """The paths of the distance and of the usual distance, without axes."""
    pairs = [
        (one.reading.distance, one.reading.usual_distance) if one.reading else (None, None)
        for one in checks
    ]
    if sum(pair[0] is not None for pair in pairs) < 2:
        return None
    top = max(LEAST_TOP, *(value or 0 for pair in pairs for value in pair))
    step = 100 / (len(pairs) - 1)
    own, usual = (
        path_of(
            None if value is None else (at * step, 100 * (1 - value / top))
            for at, value in enumerate(values)
        )
        for values in zip(*pairs, strict=True)
    )
    return own, usual


def _with_gaps(spans: Sequence[Span]) -> Iterator[Span | None]:
    """With None at each silence. The checks tell the interval, which may have been edited."""
    waits = [later.first - earlier.last for earlier, later in pairwise(spans)]
    seconds = [wait.total_seconds() for wait in waits]
    # The upper quartile, since checks that learn or confirm come sooner than the interval.
    usual = quantiles(seconds, method="inclusive")[2] if len(waits) > 1 else sum(seconds)
    # A wait that is too short to see may be where old checks were thinned.
    visible = 2 * (spans[-1].last - spans[0].first) / SPANS
    longest = max(SILENT_INTERVALS * timedelta(seconds=usual) + SILENT_SLACK, visible)
    yield spans[0]
    for wait, span in zip(waits, spans[1:], strict=True):
        if wait > longest:
            yield None
        yield span
