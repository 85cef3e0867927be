"""A run: one pass of a monitor over its eval set."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, computed_field, model_validator

from monitor.domain.lease import Leased
from monitor.domain.record import Internal, Record
from monitor.domain.secret_params import without_secrets
from monitor.formats import named_scores

Params = Annotated[
    dict[str, Any], PlainSerializer(lambda params: without_secrets(params), dict[str, Any])
]
Verdict = Literal[
    "learning", "healthy", "suspect", "partial", "unwatched", "regressed", "unmeasured"
]
# Only `monitor` runs feed detection. A `rejudged` one is a copy of a run in the baseline, with
# the same replies and a later judge's grades.
Purpose = Literal["monitor", "gate", "dev", "import", "abandoned", "rejudged"]
# Why a judge did not grade the baseline's replies again.
WhyUnchecked = Literal["no_replies", "budget", "failed"]

Identity = tuple[str | None, ...]  # model, fingerprint, weights and upstream

USABLE_ACCURACY = 0.8  # at a length of context


@dataclass(slots=True, kw_only=True)  # a page reads thousands, and models take twice as long
class Tally:
    graded: int = 0
    score_only: int = 0  # of the graded, those that neither pass nor fail
    correct: int = 0
    scores: dict[str, float] = field(default_factory=dict)  # the mean of each
    is_measured: Internal[bool] = True  # false in an unmeasured run

    @property
    def passed_or_failed(self) -> int:
        return self.graded - self.score_only

    @computed_field  # type: ignore[prop-decorator]
    @property
    def accuracy(self) -> float | None:
        tried = self.passed_or_failed
        return self.correct / tried if tried and self.is_measured else None


@dataclass(slots=True, kw_only=True)
class CategoryTally(Tally):
    name: str


@dataclass(slots=True, kw_only=True)
class ContextCell(Tally):
    """The cases with one length of prompt and one depth of the fact in it."""

    tokens: int | float
    depth: int | float
    unsupported: int = 0


class Served(Record):
    """One identity that answered, with its share of a run's replies."""

    model: str | None = None
    fingerprint: str | None = None
    weights: str | None = None
    upstream: str | None = None
    share: float
    graded: int | None = None  # None in a run that was stored without these
    score_only: int = 0
    correct: int | None = None
    scores: dict[str, float] = Field(default_factory=dict)

    @property
    def tally(self) -> str:
        tried = (self.graded or 0) - self.score_only
        passed = f"{self.correct} of {tried} right" if tried else ""
        return ", ".join(filter(None, (passed, named_scores(self.scores))))

    @property
    def identity(self) -> Identity:
        return self.model, self.fingerprint, self.weights, self.upstream


class Summary(Record):
    """A run's figures, stored on its row so that pages read few results. None until it ends."""

    cases: int | None = None
    graded: int | None = None
    score_only: int = 0  # of the graded, those that neither pass nor fail
    correct: int | None = None
    errors: int | None = None
    ungraded: int | None = None
    unsupported: int | None = None
    refused: int | None = None
    truncated: int | None = None
    accuracy: float | None = None
    scores: dict[str, float] = Field(default_factory=dict)  # the mean of each
    latency_p50_ms: float | None = None
    latency_p95_ms: float | None = None
    ttft_p50_ms: float | None = None
    tokens_per_second: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    cost_per_correct_usd: float | None = None
    categories: list[CategoryTally] = Field(default_factory=list)

    @property
    def passed_or_failed(self) -> int:
        return (self.graded or 0) - self.score_only

    @property
    def answered(self) -> int:
        return (self.graded or 0) + (self.ungraded or 0)

    @property
    def failed(self) -> int | None:
        return None if self.errors is None else self.errors + (self.ungraded or 0)


class Totals(Summary):
    """All that is worked out from a run's results."""

    model_version: str | None = None
    served: list[Served] = Field(default_factory=list)  # the most common first
    price: dict[str, float] | None = None  # None where the provider did the billing
    judge_model: str | None = None  # the version that judged the most replies
    judge_cost_usd: float | None = None
    splits: dict[str, Tally] | None = None  # `dev` and `blind`
    context_map: list[ContextCell] | None = None


class RunConfig(Record):
    """What a run was asked to do."""

    endpoint: str | None = None
    model: str | None = None
    target: Internal[str | None] = None  # see Destination; None if the run did not record it
    evalset: str | None = None
    evalset_pin: str | None = None
    setup: str | None = None
    params: Params | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    repeats: int | None = None
    product_version: str | None = None
    refusal_revision: Internal[int | None] = None  # of the detector that gave the status `refused`

    def asked(self, target: str | None, endpoint: str | None, model: str | None) -> bool:
        """Whether its requests went there. Names decide only where a target is unknown."""
        if self.target and target:
            return self.target == target
        return (self.endpoint, self.model) == (endpoint, model)


class RunSummary(Summary):
    """As much of a run as charts and profiles need, which is quicker to read than all of it."""

    id: str = ""
    started_at: datetime | None = None
    verdict: Verdict | None = None
    revision: str | None = None
    repeats: int | None = None

    @model_validator(mode="after")
    def _as_judged(self) -> Self:
        """Totals and the verdict are stored at different times, as in a regrade and its replay."""
        if self.verdict == "unmeasured":
            self.set_verdict(self.verdict)
        return self

    def set_verdict(self, verdict: Verdict) -> None:
        """An unmeasured run keeps its counts, but the few cases that it graded give no means."""
        self.verdict = verdict
        if verdict == "unmeasured":
            self.accuracy = self.cost_per_correct_usd = None
            self.scores = {}
            for tally in self._tallies():
                tally.is_measured, tally.scores = False, {}

    def _tallies(self) -> list[Tally]:
        return [*self.categories]

    @property
    def time(self) -> datetime:
        """Of a run that has started."""
        assert self.started_at
        return self.started_at


class Run(Totals, RunConfig, RunSummary, Leased):
    monitor: str
    trigger: str
    purpose: Purpose = "monitor"
    slot: datetime | None = None
    finished_at: datetime | None = None
    problem: str | None = None  # why it stopped early or measured nothing
    watched: int | None = None  # cases that were compared with a baseline
    label: str | None = None  # an imported run's name in its file
    # Each judge that passed replies which must fail, with its topics. None if they were given none.
    lax_judges: dict[str, list[str]] | None = None
    # By run of the baseline, the copy that was graded again before this run got its verdict.
    rejudged: dict[str, str] | None = None
    unchecked_judge: dict[str, WhyUnchecked] | None = None  # by topic, where that could not be done

    recorded_trigger: Internal[str | None] = None  # and its trigger there
    content_hash: Internal[str | None] = None  # of results from files, once all of them are stored
    over_budget: Internal[bool | None] = None
    # What it could not grade was lost to the monitoring, and says nothing of the endpoint.
    has_own_fault: Internal[bool] = False
    # What detection was told, for an exact replay:
    rules: Internal[dict[str, Any] | None] = None

    def _tallies(self) -> list[Tally]:
        return [*self.categories, *(self.splits or {}).values(), *(self.context_map or ())]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def blind_gap(self) -> float | None:
        dev, blind = ((self.splits or {}).get(name) for name in ("dev", "blind"))
        if dev and blind and dev.accuracy is not None and blind.accuracy is not None:
            return dev.accuracy - blind.accuracy
        return None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def effective_context_tokens(self) -> int | float | None:
        """The longest length that scored at least 80%, as did every shorter one; 0 if none did."""
        if (
            not self.context_map
            or self.verdict == "unmeasured"
            or self.score_only == self.graded != 0
        ):
            return None
        tried: Counter[float] = Counter()
        correct: Counter[float] = Counter()
        for cell in self.context_map:
            tried[cell.tokens] += cell.passed_or_failed + cell.unsupported  # as the window ends it
            correct[cell.tokens] += cell.correct
        lengths = sorted(+tried)
        longest: float = 0
        for tokens in lengths:
            if correct[tokens] / tried[tokens] < USABLE_ACCURACY:
                break
            longest = tokens
        return longest if lengths else None
