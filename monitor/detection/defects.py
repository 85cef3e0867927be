"""Watching for a rise in defective replies. Each kind, and each script, is tested by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, log
from typing import NamedTuple

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.figures import context_figures
from monitor.detection.findings import DefectRise, DefectShare, Event, Recovery, Reset
from monitor.detection.run_data import hash_of
from monitor.detection.watch import BaselineWatch, LevelAlarm, Step, grown
from monitor.domain.columns import Floats
from monitor.domain.defects import BITS, PILE
from monitor.domain.incident import Example

# All are judgement.
WINDOWS = (1, 2, 3, 5, 8)
MANY_LOOKS = log(10)  # added to the bar, since several kinds and windows are tried after each run
FEWEST_REPLIES, FEWEST_CASES, LEAST_RISE = 3, 2, 0.005
FACTOR, LARGE_RISE = 3, 0.25  # a rise is by this factor, or else by this much
HABIT = 0.8  # a case with a defect in more of its replies is meant to have it, as a translation is
TELLING_REPLIES = 24  # that the fault would have spoilt, in the runs that show a recovery
RECOVERY_RUNS = 2, 16  # the fewest and the most
PILE_REPLIES, PILE_SHARE, SHORTEST_PILE = 5, 0.04, 16
PILE_HEIGHT = 3  # times that of nearby lengths, since some providers count in steps of 64
EXAMPLES = 5


class Rise(NamedTuple):
    defect: str
    runs: int
    before: float  # shares of the replies to the cases that both sides have
    after: float
    replies: int  # defective ones, in the latest runs
    out_of: int
    cases: int
    log_e: float
    novelty: Floats  # by case: whether the last run has the defect, less its usual share

    @property
    def size(self) -> float:
        return self.after - self.before

    @property
    def is_large(self) -> bool:
        has_grown = self.after >= FACTOR * self.before or self.size >= LARGE_RISE
        is_spread = self.replies >= FEWEST_REPLIES and self.cases >= FEWEST_CASES
        return has_grown and is_spread and self.size >= LEAST_RISE


@dataclass(kw_only=True)
class Outbreak(LevelAlarm):
    sizes: dict[str, float] = field(default_factory=dict)  # of the rises that were told, by kind
    pile: int | None = None  # the length at which reasoning piles up
    untold_runs: int = 0
    unpaired_runs: int = 0  # in a row that could not be compared with the baseline


@dataclass
class DefectWatch(BaselineWatch):
    metric: str = "defects"
    alarm: Outbreak | None = None

    def observe(self, step: Step) -> list[Event]:
        matrix, run, alarm = step.matrix, step.run.id, self.alarm
        scans, lengths = (matrix.rows(name, [run]) for name in ("reply_scan", "reasoning_tokens"))
        is_scanned = not np.isnan(scans).all()
        if not is_scanned and np.isnan(lengths).all():
            return []
        self.recent = [*self.recent, run][-max(RECOVERY_RUNS) :]
        pile = (alarm and alarm.pile) or _pile_in(lengths)
        # A pile that has only moved is no rise, so the baseline's count too.
        known = map(_pile_in, matrix.rows("reasoning_tokens", self.baseline)) if pile else ()
        piles = [length for length in {pile, *known} if length]
        seen = int(np.bitwise_or.reduce(np.nan_to_num(scans[0]).astype(int)))
        present = [name for name, bit in BITS.items() if seen & bit] + [PILE] * bool(pile)
        new = (name for name in present if not (alarm and name in alarm.sizes))
        if rises := [rise for name in new if (rise := self._clearest(step, name, piles))]:
            return [self._tell(step, sorted(rises, key=lambda rise: -rise.log_e), pile)]
        if alarm:
            return self._follow(matrix, alarm, piles)
        if self.may_grow(step):
            source = "reply_scan" if is_scanned else "reasoning_tokens"
            self.baseline = grown(matrix, source, self.baseline, run)
        return []

    def _clearest(self, step: Step, defect: str, piles: list[int]) -> Rise | None:
        rises = filter(None, (self._rise(step.matrix, defect, runs, piles) for runs in WINDOWS))
        bar = step.bar.log_e + MANY_LOOKS
        clear = (rise for rise in rises if rise.is_large and rise.log_e >= bar)
        return max(clear, key=lambda rise: rise.log_e, default=None)

    def _rise(self, matrix: CaseMatrix, defect: str, runs: int, piles: list[int]) -> Rise | None:
        """None if no case can be compared, as when the baseline's replies were never scanned."""
        window = self.recent[-runs:]
        reference = [run for run in self.baseline if run not in window]
        if len(window) < runs or not reference:
            return None
        before, after = (_flags(matrix, defect, side, piles) for side in (reference, window))
        (old, old_hits), (new, hits) = (
            ((~np.isnan(side)).sum(0), (side == 1).sum(0)) for side in (before, after)
        )
        if not (paired := (old > 0) & (new > 0)).any():
            return None
        # By both sides together. Choosing cases by the baseline alone would make a rise.
        paired &= old_hits + hits <= HABIT * (old + new)
        usual = old_hits / old.clip(1)
        replies, out_of = int(hits[paired].sum()), int(new[paired].sum())
        expected = ((old_hits + hits) * new / (old + new).clip(1))[paired].sum()
        return Rise(
            defect,
            runs,
            before=float((usual * new)[paired].sum() / max(out_of, 1)),
            after=replies / max(out_of, 1),
            replies=replies,
            out_of=out_of,
            cases=matrix.count_cases(paired & (hits > 0)),
            log_e=_log_ratio(replies, int(old_hits[paired].sum()), expected),
            novelty=np.where(paired & (after[-1] == 1), 1 - usual, 0),
        )

    def _tell(self, step: Step, rises: Sequence[Rise], pile: int | None) -> Event:
        first, was_open = rises[0], bool(self.alarm)
        changed = self.recent[-first.runs :]
        self.baseline = [run for run in self.baseline if run not in changed]
        alarm = self.alarm = self.alarm or Outbreak(since=changed[0])
        alarm.sizes |= {rise.defect: rise.size for rise in rises}
        alarm.pile = pile if PILE in alarm.sizes else None
        alarm.level, alarm.untold_runs = changed, 0
        figures = context_figures(step.matrix, self.baseline, changed)
        figures.before, figures.after = first.before, first.after
        each = ceil(EXAMPLES / len(rises))
        ranked = [pair for rise in rises for pair in enumerate(_examples(step, rise, pile)[:each])]
        figures.examples = [one for _, one in sorted(ranked, key=lambda pair: pair[0])]
        shares = [
            DefectShare(rise.defect, rise.before, rise.after, rise.replies, rise.out_of)
            for rise in rises
        ]
        finding = DefectRise(shares, alarm.pile, figures=figures)
        return Event("worsened" if was_open else "opened", self.metric, alarm.since, finding)

    def _follow(self, matrix: CaseMatrix, alarm: Outbreak, piles: list[int]) -> list[Event]:
        alarm.level = [*alarm.level, self.recent[-1]][-max(RECOVERY_RUNS) :]
        alarm.untold_runs += 1
        latest = [self._rise(matrix, defect, 1, piles) for defect in alarm.sizes]
        alarm.unpaired_runs = 0 if any(latest) else alarm.unpaired_runs + 1
        if alarm.unpaired_runs >= min(RECOVERY_RUNS):
            self.reset()
            return [Event("closed", self.metric, alarm.since, Reset("unpaired"))]
        if not any(latest):
            return []
        for now in filter(None, latest):
            size = alarm.sizes[now.defect]
            runs = int(np.clip(ceil(TELLING_REPLIES / (size * max(now.out_of, 1))), *RECOVERY_RUNS))
            lately = self._rise(matrix, now.defect, runs, piles)
            if alarm.untold_runs < runs or not lately or lately.size > size / 4:
                return []
        self.alarm, self.recent = None, self.recent[-min(RECOVERY_RUNS) :]
        return [Event("resolved", self.metric, alarm.since, Recovery())]


def _examples(step: Step, rise: Rise, pile: int | None) -> list[Example]:
    """From the latest run, with the cases that never had the defect first."""
    matrix, novelty = step.matrix, rise.novelty
    columns = sorted(np.flatnonzero(novelty), key=lambda at: -novelty[at])
    return [
        Example(
            key=hash_of(key),
            id=matrix.case_ids[at],
            run=step.run.id,
            defect=rise.defect,
            after=pile if rise.defect == PILE else None,
        )
        for key, at in {matrix.keys[at]: at for at in columns}.items()
    ]


def _log_ratio(latest: int, earlier: int, expected: float) -> float:
    """How much likelier this split of the defects is at its own odds than if runs are alike."""
    if latest <= expected:
        return 0
    rest = earlier * log(earlier / (latest + earlier - expected)) if earlier else 0
    return latest * log(latest / expected) + rest


def _flags(matrix: CaseMatrix, defect: str, runs: list[str], piles: list[int]) -> Floats:
    """Runs by cases: 1 with the defect, 0 without, and NaN if unknown."""
    rows = matrix.rows("reasoning_tokens" if defect == PILE else "reply_scan", runs)
    values = np.nan_to_num(rows).astype(int)
    has_it = np.isin(values, piles) if defect == PILE else values & BITS[defect] > 0
    return np.where(np.isnan(rows), np.nan, has_it)


def _pile_in(lengths: Floats) -> int | None:
    """The commonest reasoning length of those that tower over the two nearest on each side."""
    values, counts = np.unique(lengths[lengths > 0], return_counts=True)
    fewest = max(PILE_REPLIES, PILE_SHARE * counts.sum())
    for at in sorted(np.flatnonzero(counts >= fewest), key=lambda at: -counts[at]):
        nearby = [*counts[max(at - 2, 0) : at], *counts[at + 1 : at + 3]]
        if values[at] >= SHORTEST_PILE and counts[at] >= PILE_HEIGHT * max(nearby, default=0):
            return int(values[at])
    return None
