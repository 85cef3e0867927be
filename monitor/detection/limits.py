"""Fixed limits, which need no baseline and so hold from the first run."""

from collections.abc import Callable

import numpy as np

from monitor.config.detect import Limits
from monitor.detection.frame import values_of
from monitor.detection.model import Evidence, RunData
from monitor.detection.watch import Alarm, Memory, News
from monitor.formats import dollars, milliseconds, percent

# By key: its metric, its name, and how its values are written.
LIMITS: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "accuracy": ("accuracy", "accuracy", percent),
    "latency_p50_ms": ("latency", "p50 latency", milliseconds),
    "latency_p95_ms": ("latency", "p95 latency", milliseconds),
    "cost_usd": ("cost", "the cost of a run", dollars),
}
NARROW_PASSES = 3  # in a row end an alarm; so does one wide pass


def check_limits(memory: Memory, run: RunData, limits: Limits) -> list[News]:
    """An alarm's `age` counts the runs in a row that were within the limit."""
    news = []
    for metric in ("accuracy", "latency", "cost"):
        chosen = {
            key: limit for key, limit in limits if limit is not None and LIMITS[key][0] == metric
        }
        margins = {
            key: found for key, limit in chosen.items() if (found := _margin(run, key, limit))
        }
        alarm = memory.alarms.get(metric)
        if not margins:
            if alarm and not chosen:
                del memory.alarms[metric]
                news.append(
                    News(metric, Evidence(f"the limit on {metric} was removed"), ended=True)
                )
            continue
        key = min(margins, key=lambda key: margins[key][1])
        (value, margin), (_, title, show) = margins[key], LIMITS[key]
        figures = f"{title} is {show(value)}, {{}} the limit of {show(chosen[key])}"
        if margin < 0:
            memory.alarms[metric] = Alarm(alarm.since if alarm else run.id, value)
            if not alarm:
                headline = figures.format("below" if key == "accuracy" else "above")
                news.append(News(metric, Evidence(headline, key, after=value)))
        elif alarm:
            alarm.age += 1
            if margin >= 1 or alarm.age >= NARROW_PASSES:
                del memory.alarms[metric]
                news.append(News(metric, Evidence(figures.format("back within")), ended=True))
    return news


def _margin(run: RunData, key: str, limit: float) -> tuple[float, float] | None:
    """The run's value, and how far within the limit it is: under 0 is beyond, 1 is well within."""
    measure = {"accuracy": "wrong", "cost_usd": "cost_usd"}.get(key, "latency_ms")
    values = values_of(run, measure)
    if not len(values := values[~np.isnan(values)]):
        return None
    if key == "accuracy":
        accuracy = float((values == 0).sum() / len(values))
        noise = 2 * (accuracy * (1 - accuracy) / len(values)) ** 0.5
        return accuracy, (accuracy - limit) / noise if noise else (1 if accuracy >= limit else -1)
    value = values.sum() if key == "cost_usd" else np.percentile(values, 95 if "95" in key else 50)
    return float(value), float((limit - value) / (0.2 * limit))
