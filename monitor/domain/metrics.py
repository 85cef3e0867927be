"""Every metric and measure, declared once for detection, compare, charts, alerts and Prometheus.

A metric is what an incident is about, such as latency. A measure is one figure that shows it,
such as the 95th percentile. Each score has incidents of its own, so an incident's topic is its
metric or `score.NAME`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from monitor.domain.columns import SCORE, Columns, Floats, ratio, row_means, row_quantiles
from monitor.domain.incident import Severity
from monitor.domain.run import Summary, Tally
from monitor.formats import dollars, milliseconds, percent, whole


@dataclass(frozen=True)
class Metric:
    name: str
    severity: Severity
    is_regression: bool = True  # or a notice, which fails no gate and pages nobody
    has_baseline: bool = True  # that a person can accept a change into
    charted: str | None = "accuracy"  # the measure that its incidents are drawn with


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "critical"),
        Metric("score", "critical", charted=None),
        Metric("refusals", "critical", charted="refusals"),
        Metric("errors", "critical", charted="errors"),
        Metric("availability", "critical", has_baseline=False, charted="errors"),
        Metric("latency", "warning", charted="latency_p95_ms"),
        Metric("cost", "warning", charted="cost_per_case_usd"),
        Metric("judge", "warning", is_regression=False, has_baseline=False, charted=None),
        Metric("fallback", "warning", is_regression=False, has_baseline=False, charted=None),
        Metric("tokens", "info", is_regression=False, charted="output_tokens"),
        Metric("behaviour", "info", is_regression=False, charted=None),
        Metric("defects", "info", is_regression=False, charted=None),
        Metric("input", "info", is_regression=False, has_baseline=False, charted=None),
        Metric("probe", "info", is_regression=False, has_baseline=False, charted=None),
        Metric("version", "info", is_regression=False, has_baseline=False, charted=None),
    )
}
REGRESSIONS = tuple(name for name, metric in METRICS.items() if metric.is_regression)
ACCEPTABLE = tuple(name for name, metric in METRICS.items() if metric.has_baseline)


@dataclass(frozen=True)
class Unit:
    show: Callable[[float | None], str]
    suffix: str = ""  # of a Prometheus name, which is in base units
    factor: float = 1


SHARE, MILLISECONDS = Unit(percent, "_ratio"), Unit(milliseconds, "_seconds", 0.001)
USD, TOKENS = Unit(dollars), Unit(whole)


@dataclass(frozen=True)
class Measure:
    name: str
    metric: str
    title: str
    unit: Unit
    source: str  # what `Columns.values` gives for each result
    stored: Callable[[Summary], float | None]  # the same figure, from a run's totals
    summary: float | Literal["mean", "sum"] = "mean"  # a number is a quantile
    per: str | None = None  # another source, by whose mean this one's is divided
    worse: Literal["higher", "lower", "either"] = "higher"
    # A change from the baseline matters at this factor, and by at least this amount. Rates have
    # no factor, since the evidence of their cases decides.
    factor: float | None = None
    floor: float = 0

    @property
    def heading(self) -> str:
        is_a_name = self.metric == "score" or self.title[1].isdigit()
        return self.title if is_a_name else self.title.capitalize()

    @property
    def topic(self) -> str:
        """What its incidents are about; see `Incident.topic`."""
        return self.source if self.metric == "score" else self.metric

    @property
    def gauge(self) -> str:
        """Its name in Prometheus."""
        name = self.name.removesuffix("_ms") + self.unit.suffix
        return f"run_{name}" if self.summary == "sum" else name

    def show(self, value: float | None) -> str:
        return self.unit.show(value)

    def summarise(self, matrix: Floats) -> Floats:
        """One figure for each row of values."""
        if self.summary == "sum":
            return row_means(matrix) * (~np.isnan(matrix)).sum(1)  # type: ignore[no-any-return]
        return row_means(matrix) if self.summary == "mean" else row_quantiles(matrix, self.summary)

    def of(self, results: Columns) -> float | None:
        values = results.values(self.source)
        if self.summary == "sum":  # a reply that gave no figure counts at the mean of the others
            values = np.where(results.answered, row_means(values[None])[0], np.nan)
        return self.of_values(values, results.values(self.per) if self.per else None)

    def of_tally(self, tally: Tally) -> float | None:
        """For accuracy or a score."""
        return tally.scores.get(self.name) if self.metric == "score" else tally.accuracy

    def of_values(self, values: Floats, divisors: Floats | None) -> float | None:
        """From each result's `source` and `per`."""
        if not (values := values[None]).size:
            return None
        if divisors is None:
            figure = self.summarise(values)
        else:
            figure = ratio(row_means(values + 0 * divisors), row_means(divisors + 0 * values))
        return None if np.isnan(figure[0]) else float(figure[0])


def _over(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


# The factors are judgement: about the least change that a team would act on. Each is well beyond
# the 6% to 10% by which simulated healthy runs vary with a provider's load. A tail and a first
# token vary more than a median, so they need more. Under 100 ms, nobody feels a difference.
MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "accuracy", "accuracy", "accuracy", SHARE, "correct",
            lambda run: run.accuracy, worse="lower",
        ),
        Measure(
            "refusals", "refusals", "refusals", SHARE, "refused",
            lambda run: _over(run.refused, run.answered),
        ),
        Measure(
            "errors", "errors", "errors", SHARE, "failed",
            lambda run: _over(run.failed, run.answered + (run.errors or 0)),
        ),
        Measure(
            "latency_p50_ms", "latency", "p50 latency", MILLISECONDS, "latency_ms",
            lambda run: run.latency_p50_ms, summary=0.5, factor=1.25, floor=100,
        ),
        Measure(
            "latency_p95_ms", "latency", "p95 latency", MILLISECONDS, "latency_ms",
            lambda run: run.latency_p95_ms, summary=0.95, factor=1.5, floor=100,
        ),
        Measure(
            "ttft_p50_ms", "latency", "time to first token", MILLISECONDS, "ttft_ms",
            lambda run: run.ttft_p50_ms, summary=0.5, factor=1.5, floor=100,
        ),
        Measure(
            "tokens_per_second", "latency", "tokens per second", TOKENS, "tokens_per_second",
            lambda run: run.tokens_per_second, summary=0.5, worse="lower", factor=4 / 3,
        ),
        Measure(
            "cost_per_case_usd", "cost", "cost per case", USD, "cost_usd",
            lambda run: _over(run.cost_usd, run.answered), factor=1.15,
        ),
        Measure(
            "cost_per_correct_usd", "cost", "cost per correct answer", USD, "cost_usd",
            lambda run: run.cost_per_correct_usd, per="correct", factor=1.15,
        ),
        Measure(
            "cache_hit_rate", "cost", "cache hit rate", SHARE, "cached_tokens",
            lambda run: _over(run.cached_tokens, run.input_tokens),
            per="input_tokens", worse="lower", factor=4 / 3, floor=0.2,
        ),
        Measure(
            "cost_usd", "cost", "the cost of a run", USD, "cost_usd",
            lambda run: run.cost_usd, summary="sum",
        ),
        Measure(
            "reasoning_tokens", "tokens", "reasoning tokens per case", TOKENS, "reasoning_tokens",
            lambda run: _over(run.reasoning_tokens, run.answered),
            worse="either", factor=1.2, floor=2,
        ),
        Measure(
            "output_tokens", "tokens", "output tokens per case", TOKENS, "output_tokens",
            lambda run: _over(run.output_tokens, run.answered),
            worse="either", factor=1.2, floor=2,
        ),
    )
}  # fmt: skip


@cache  # so that the measures of one name are equal
def score_measure(name: str) -> Measure:
    """Scores are named by their graders, so they cannot be listed here."""
    title = name if name.lower().endswith("score") else f"{name} score"
    return Measure(
        name, "score", title, SHARE, SCORE + name, lambda run: run.scores.get(name), worse="lower"
    )


def measure_named(metric: str, name: str) -> Measure:
    """A score may have any name, even that of another measure."""
    return score_measure(name) if metric == "score" else MEASURES[name]


def metric_of(topic: str) -> str:
    return topic.partition(".")[0]


def measure_of_rate(topic: str) -> Measure:
    """Return the one measure of accuracy, refusals, errors or a score."""
    return score_measure(topic.removeprefix(SCORE)) if topic.startswith(SCORE) else MEASURES[topic]


def title_of(topic: str) -> str:
    return measure_of_rate(topic).title if topic.startswith(SCORE) else topic


def quality_measures(runs: Sequence[Summary]) -> list[Measure]:
    """Return accuracy and each score of these runs. Runs with only scores have no accuracy."""
    names = sorted({name for run in runs for name in run.scores})
    has_accuracy = not names or any(run.accuracy is not None for run in runs)
    measures = [MEASURES["accuracy"]] if has_accuracy else []
    return measures + [score_measure(name) for name in names]
