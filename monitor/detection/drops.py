"""When a difference between two levels is a drop that matters, and when it has been made good."""

from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from monitor.detection.levels import LARGE_CHANGE, ROUNDING, Levels
from monitor.detection.scan import BETTER, WORSE, Split
from monitor.detection.watch import JOINER_RESULTS, Step
from monitor.domain.columns import column_means

SUSPICIOUS = log(10)  # Jeffreys' scale calls odds of 10 strong evidence
SURE = 1.64  # standard errors, for 95% on one side
# The rest are judgement.
BOTH_WAYS = log(1.5)  # the evidence of gains, of which a plain drop leaves next to none
NET_ERRORS = 2  # by which cases that moved both ways must leave a net change
MIN_CATEGORY_CHANGE = 0.05  # a category is small, so a point or two of it is a single case
MIN_CATEGORY_CASES = 2
WITHIN_NOISE = log(3)
ALWAYS_BACK = 0.05  # the gap that a recovery may leave after a worsening, however small the start
MIN_WITNESSED = 1 / 3  # of the harm


@dataclass
class Drop:
    """A drop that was told."""

    size: float
    allowance: float  # the gap under which it is made good: half of its size at first
    later: list[str]  # the runs that showed it
    earlier: list[str] = field(default_factory=list)  # that it fell from, if not the baseline
    category: str | None = None

    @classmethod
    def of(cls, split: Split, baseline: list[str]) -> "Drop":
        earlier = [] if split.earlier == baseline else split.earlier[-JOINER_RESULTS:]
        size = round(split.effect.change, 6)
        return cls(size, size / 2, split.later[-JOINER_RESULTS:], earlier, split.category)

    def is_like(self, other: "Drop") -> bool:
        return self.category == other.category and bool(self.earlier) == bool(other.earlier)

    def after(self, old: "Drop") -> "Drop":
        """To be back from a worsening alone is no recovery."""
        allowance = min(self.allowance, max(old.allowance, ALWAYS_BACK))
        return replace(self, allowance=allowance, earlier=old.earlier)

    def gap(self, levels: Levels, to_baseline: Split) -> Split:
        """Return what is left of this drop in the later runs of that comparison."""
        if not self.earlier:
            return to_baseline.within(self.category)
        matrix = to_baseline.scan.matrix
        return levels.compare(matrix, self.earlier, to_baseline.later).within(self.category)

    def looks_back(self, step: Step, gap: Split) -> bool:
        """Another model can be as good as the baseline, and yet fail other cases."""
        effect = gap.effect
        is_within_noise = gap.evidence(WORSE, with_lone_case=True) < WITHIN_NOISE
        # A gap that would open no incident: under `min_drop`, or one case of many.
        trifle = max(step.rules.detect.min_drop, min(1 / max(effect.cases, 1), ALWAYS_BACK))
        is_within_noise |= effect.change + effect.run_error <= trifle + ROUNDING
        return effect.cases > 0 and effect.change < self.allowance and is_within_noise

    def is_back(self, step: Step, gap: Split) -> bool:
        allowance = max(self.allowance, step.rules.detect.min_drop)
        return gap.effect.change + SURE * gap.effect.run_error < allowance

    def is_witnessed(self, step: Step, levels: Levels) -> bool:
        """Whether the cases that broke the most are graded. Removing them is no recovery."""
        before, after, now = (
            column_means(step.matrix.rows(levels.outcome, runs))
            for runs in (self.earlier or levels.baseline, self.later, [step.run.id])
        )
        scope = step.matrix.category_masks.get(self.category or "", True)
        harm = np.fmax(after - before, 0) ** 2 * scope  # squared, so that flaky cases weigh little
        return bool(harm[~np.isnan(now)].sum() > MIN_WITNESSED * harm.sum() - ROUNDING)


def worse_part(step: Step, split: Split, bar: float) -> Split | None:
    """Return the whole set if its later runs are clearly worse, or else the worst category."""
    strong = (part for log_e, part in split.strongest_parts(WORSE) if log_e >= bar)
    return next((part for part in strong if is_clear(step, part, WORSE)), None)


def is_clear(step: Step, split: Split, direction: int) -> bool:
    """Whether the net change is large enough to matter, and not just cases moving both ways."""
    effect, least = split.effect, step.rules.detect.min_drop
    if split.category:
        of_few_cases = MIN_CATEGORY_CASES * split.scan.case_worth / max(effect.cases, 1)
        least = max(least, MIN_CATEGORY_CHANGE, of_few_cases)
    # A baseline that one or two lucky cases have raised would make false alerts.
    if direction == BETTER or split.within(None).evidence(BETTER) >= BOTH_WAYS:
        most = LARGE_CHANGE if direction == WORSE and not split.category else 1
        least = max(least, min(NET_ERRORS * effect.case_error, most))
    return direction * effect.change >= least - ROUNDING


def moved(split: Split, bar: float) -> bool:
    """Whether there is this much evidence of a change in either direction, in any category."""
    parts = split.strongest_parts(WORSE) + split.strongest_parts(BETTER)
    return any(log_e >= bar for log_e, _ in parts)
