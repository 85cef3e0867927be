"""All that a detector keeps between runs. It is stored as JSON, and names runs by id.

It is only a cache: replaying a monitor's runs and decisions gives it again. A change to its fields
needs a migration all the same, since a replay by other code could open or close incidents.
"""

from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter

from monitor.detection.availability import AvailabilityWatch
from monitor.detection.behaviour import BehaviourWatch
from monitor.detection.coverage import Coverage
from monitor.detection.defects import DefectWatch
from monitor.detection.errors import ErrorWatch
from monitor.detection.fallbacks import FallbackWatch
from monitor.detection.grades import GradeWatch
from monitor.detection.inputs import InputWatch
from monitor.detection.levels import Levels
from monitor.detection.limits import LimitWatch
from monitor.detection.magnitudes import LatencyWatch, MagnitudeWatch
from monitor.detection.rates import RateWatch
from monitor.detection.versions import Versions
from monitor.detection.watch import BaselineWatch, Watch

Stored = dict[str, Any]


@dataclass
class State:
    accuracy: GradeWatch = field(default_factory=lambda: GradeWatch("accuracy", Levels("wrong")))
    scores: list[GradeWatch] = field(default_factory=list)
    refusals: RateWatch = field(default_factory=lambda: RateWatch("refusals", Levels("refused")))
    availability: AvailabilityWatch = field(default_factory=AvailabilityWatch)
    behaviour: BehaviourWatch = field(default_factory=BehaviourWatch)
    errors: ErrorWatch = field(default_factory=ErrorWatch)
    fallback: FallbackWatch = field(default_factory=FallbackWatch)
    latency: LatencyWatch = field(default_factory=partial(LatencyWatch, metric="latency"))
    cost: MagnitudeWatch = field(default_factory=partial(MagnitudeWatch, metric="cost"))
    tokens: MagnitudeWatch = field(default_factory=partial(MagnitudeWatch, metric="tokens"))
    defects: DefectWatch = field(default_factory=DefectWatch)
    input: InputWatch = field(default_factory=InputWatch)
    limits: list[LimitWatch] = field(
        default_factory=lambda: [LimitWatch(metric) for metric in ("accuracy", "latency", "cost")]
    )
    versions: Versions = field(default_factory=Versions)
    known_change: str | None = None  # the last run at which the endpoint is known to have changed
    prices: list[dict[str, float] | None] = field(default_factory=list)  # the latest last
    judge: str | None = None
    lax_judges: list[str] = field(default_factory=list)  # as people were last told
    lost_scores: list[str] = field(default_factory=list)  # the same, by topic
    runs_of_new_cases: int = 0  # in a row
    runs_of_new_setups: int = 0  # in a row
    refusal_revision: int | None = None  # of the detector whose counts `refusals` has learnt
    # Of the last measured run, for readers that load no results:
    last_run: str | None = None
    setup: str | None = None
    coverage: Coverage = field(default_factory=Coverage)
    baseline: list[str] = field(default_factory=list)  # of accuracy and scores, with its cases

    @classmethod
    def load(cls, stored: Stored | None) -> "State":
        return _adapter().validate_python(stored or {})

    def dump(self) -> Stored:
        stored: Stored = _adapter().dump_python(self, mode="json")
        return stored

    @property
    def baselines(self) -> dict[str, list[str]]:
        """The runs that each topic is compared with."""
        rates = {watch.topic: watch.levels.baseline_runs for watch in self.rates}
        others = (watch for watch in self.watches if isinstance(watch, BaselineWatch))
        return rates | {"accuracy": self.baseline} | {one.topic: one.baseline for one in others}

    @property
    def qualities(self) -> list[GradeWatch]:
        return [self.accuracy, *self.scores]

    @property
    def rates(self) -> list[RateWatch]:
        return [*self.qualities, self.refusals]

    @property
    def other_watches(self) -> list[Watch]:
        """In the order in which they observe. A limit says less than a watch, so it comes last."""
        return [
            self.availability,
            self.behaviour,
            self.errors,
            self.fallback,
            self.latency,
            self.cost,
            self.tokens,
            self.defects,
            self.input,
            *self.limits,
        ]

    @property
    def watches(self) -> list[Watch]:
        return [*self.rates, *self.other_watches]


@cache  # many commands never need it
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)
