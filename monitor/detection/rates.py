"""Watching accuracy, a score or refusals. An incident is open while the current level is worse.

Each run takes three steps: it joins the current level, the level is split if it has changed, and
what is then the current level is compared with the baseline.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from math import log

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.deployments import where_failed
from monitor.detection.drops import SUSPICIOUS, Drop, is_clear, moved, worse_part
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.figures import as_measured, effect_of, split_figures
from monitor.detection.findings import (
    CasesGone,
    Event,
    Gain,
    RateChange,
    Recovery,
)
from monitor.detection.levels import KNOWN_START, LARGE_CHANGE, ROUNDING, Candidate, Levels
from monitor.detection.scan import BETTER, MANY_CASES, WORSE, Split
from monitor.detection.watch import Alarm, Standing, Step, Watch, runs_from
from monitor.domain.incident import Present
from monitor.domain.metrics import MEASURES, Measure

# All are judgement.
SUBSTANTIAL = log(3)
LASTING_RUNS = 3  # at one level, which make it a level to fall from
THIN_RUNS = 10  # a baseline with fewer shows little of how runs vary
THIN_GAIN = 0.05
GAIN_HANDICAP = log(10)  # a baseline that is raised by luck would make false alerts
FURTHER_DROP = 0.05  # that is told during an incident, as is one that grows it by half
RECHECK_RUNS = 8  # at most, between checks of a judge that hold a recovery back
COLLAPSE = 0.5
CLEAR = 2  # standard errors
PLAIN_DROP = 0.1 - ROUNDING  # the end of one this large can be seen in a single run
# A rise needs less evidence than a drop, since its runs must also be shown to be back. But each
# run of an incident is one more chance of a lucky spell, so the e-value needed is this much a run.
RISE_ODDS = 3


@dataclass(kw_only=True)
class Regression(Alarm):
    drops: list[Drop] = field(default_factory=list)  # all that were told, and must be made good
    good_runs: list[str] = field(default_factory=list)  # of a recovery that is still in doubt
    good_runs_needed: int = 1
    has_lost_its_cases: bool = False
    # Since it was last told, until a judge has graded the baseline again with a clear outcome.
    runs_unchecked: int | None = 0
    awaits_judge: bool = False  # which may have moved, so no recovery can be believed

    @property
    def is_due_a_check(self) -> bool:
        """Ever more seldom, so that a check that keeps failing costs little."""
        runs = self.runs_unchecked or 0
        return runs.bit_count() == 1 or (self.awaits_judge and runs % RECHECK_RUNS == 0)


@dataclass
class RateWatch(Watch):
    metric: str
    levels: Levels
    alarm: Regression | None = None
    standing: Standing = "same"
    is_suspect: bool = False  # there is evidence of a drop, but not enough
    recoveries: list[int] = field(default_factory=list)  # how many runs ago each recent one was

    @property
    def measure(self) -> Measure:
        return MEASURES[self.metric]

    def observe(self, step: Step) -> list[Event]:
        _, fall, found = self._add_run(step)
        return self._compare(step, fall, found)

    def _add_run(self, step: Step) -> tuple[bool, Split | None, dict[int, Candidate]]:
        """Return whether a level has begun, its fall if it fell, and else the likeliest splits."""
        levels = self.levels
        levels.add(step.matrix, step.run.id)
        self.recoveries = [age + 1 for age in self.recoveries if age < MAX_WINDOW]
        found = levels.candidates(step)
        strongest = max(found.values(), key=lambda one: one.log_e, default=None)
        if not strongest or strongest.log_e < step.bar.log_e:
            return False, None, found
        levels.begin(step.matrix, strongest.split.size)
        if found[WORSE].log_e < step.bar.log_e:
            return True, None, {}
        return True, strongest.split.within(found[WORSE].split.category), {}

    def _compare(self, step: Step, fall: Split | None, found: dict[int, Candidate]) -> list[Event]:
        """Compare the current level with the baseline. `fall` began it, if it is new and lower."""
        levels = self.levels
        self.is_suspect = False
        if self.alarm:
            gap = levels.compare(step.matrix, levels.baseline, levels.current)
            if worse := _worsening(step, self.alarm, gap, fall):
                return [self._tell(step, self.alarm, worse, fall)]
            return self._recover(step, self.alarm, gap, found.get(BETTER))
        events = self._weigh(step, fall) if levels.baseline else []
        if not self.alarm:
            self.is_suspect |= self._may_have_fallen(step, found.get(WORSE))
            self._settle_edit(step)
        return events

    def runs_in_use(self) -> list[str]:
        drops = self.alarm.drops if self.alarm else []
        of_drops = [run for drop in drops for run in (*drop.earlier, *drop.later)]
        return [*self.levels.baseline, *self.levels.current, *of_drops]

    def runs_in_doubt(self) -> list[str]:
        """Return the runs of a drop or a recovery that another run could settle."""
        if self.alarm:
            return self.alarm.good_runs
        return self.levels.current if self.is_suspect else []

    def learn_anew(self) -> None:
        """No case can be compared. The old runs stay, for cases that come back or are regraded."""
        if not self.alarm:
            self.levels.runs_seen = 0

    def start_from(self, matrix: CaseMatrix, accuracy: Levels, run: str) -> None:
        """Take as normal the runs before this one since accuracy or this rate last moved."""
        levels = self.levels
        began = matrix[levels.current[0] if levels.current else run].time
        levels.current = [
            one for one in accuracy.current if one != run and matrix[one].time >= began
        ]
        if not (levels.is_fixed and accuracy.is_fixed):  # or a person's choice still stands
            self._rebase(levels.current)

    def measure_drops_again(self, matrix: CaseMatrix) -> None:
        """Their runs were counted again, and what that adds to a drop is no worsening."""
        for drop in self.alarm.drops if self.alarm else ():
            split = self.levels.compare(matrix, drop.earlier or self.levels.baseline, drop.later)
            drop.size = max(drop.size, round(split.within(drop.category).effect.change, 6))

    def present(self, matrix: CaseMatrix) -> Present | None:
        if not self.alarm:
            return None
        runs = self.alarm.good_runs or self.levels.current
        effect = effect_of(matrix, self.levels.outcome, self.levels.baseline, runs[-MAX_WINDOW:])
        if not effect.cases:
            return None
        usual, level = as_measured(self.measure, effect)
        return Present(
            measure=self.measure.name,
            level=level,
            usual=usual,
            since_run=runs[0],
            recovering_runs=len(self.alarm.good_runs),
        )

    def accept(self, matrix: CaseMatrix, since: str | None) -> None:
        """If the latest runs look like the baseline, it stays: a shorter one would see less."""
        levels, later = self.levels, runs_from(self.levels.current, since)
        if self.alarm and self.alarm.good_runs:
            self._end(matrix, self.alarm.good_runs)
        elif self.alarm:
            self._rebase(levels.current)
        elif later and (earlier := [run for run in levels.baseline_runs if run not in later]):
            gap = levels.compare(matrix, earlier, later)
            if gap.evidence(WORSE, with_lone_case=True) > 0:
                self._rebase(later)

    def accept_since(self, run: str) -> None:
        """Take the runs from this one on as normal, unless that would close an incident."""
        if not self.alarm:
            self._rebase((runs_from(self.levels.current, run) or self.levels.current)[-MAX_WINDOW:])

    def set_baseline(self, matrix: CaseMatrix, runs: list[str]) -> None:
        self.levels.fix(runs)
        self.alarm, self.standing, self.is_suspect = None, "same", False

    # While no incident is open

    def _weigh(self, step: Step, fall: Split | None) -> list[Event]:
        """Compare a level that is not the baseline with the baseline."""
        levels = self.levels
        later = levels.since_baseline()
        gap = levels.compare(step.matrix, levels.baseline, later)
        # A baseline that a new judge has graded is short, so the model's part takes runs to show.
        is_on_trial = step.matrix[levels.baseline[-1]].is_a_copy and len(later) <= THIN_RUNS
        bar = step.bar.log_e - (KNOWN_START if fall else 0)
        drop = worse_part(step, gap, min(bar, SUSPICIOUS) if is_on_trial else bar)
        if not drop and fall and _has_lasted(fall) and is_clear(step, fall, WORSE):
            # The baseline may lack these cases or be a poor match. A mere return to it is no drop.
            is_return = gap.effect.cases >= fall.effect.cases and not moved(gap, SUSPICIOUS)
            is_large = fall.effect.change >= max(LARGE_CHANGE, CLEAR * fall.effect.case_error)
            drop = fall if is_large or not is_return else None
        if drop:
            self.standing, levels.current = "worse", later
            # Each recovery that has not held asks for another good run, which damps flapping.
            needed = 1 if drop.effect.change >= PLAIN_DROP else LASTING_RUNS
            needed = max(needed, 1 + len(self.recoveries))
            self.alarm = Regression(since=later[0], good_runs_needed=needed)
            return [self._tell(step, self.alarm, drop, fall)]
        self.is_suspect = bool(worse_part(step, gap, SUSPICIOUS))
        self.standing = _standing(step, gap)
        if (
            self.standing == "better"
            and not step.run.has_lax_judge(self.topic)
            and _is_lasting_gain(step, gap)
        ):
            gain = Gain(figures=split_figures(self.measure, gap))
            self._rebase(later)
            if self.metric == "score":
                return [Event("info", self.topic, None, gain)]
            is_news = self.metric == "accuracy"
            return [Event("notice", "behaviour", levels.current[0], gain)] if is_news else []
        if self.standing == "same" and not is_on_trial:
            levels.rejoin(step.matrix)
        return []

    def _may_have_fallen(self, step: Step, candidate: Candidate | None) -> bool:
        """The end of a lucky spell is no drop."""
        if not candidate or (candidate.log_e < SUSPICIOUS and not _is_collapse(candidate.split)):
            return False
        is_lucky = self.standing == "better" and not _has_lasted(candidate.split)
        return not is_lucky and is_clear(step, candidate.split, WORSE)

    def _settle_edit(self, step: Step) -> None:
        """Runs since a harmless edit are the better baseline, once there are enough of them."""
        matrix, levels = step.matrix, self.levels
        if self.is_suspect or not step.run.edit_since(matrix[levels.baseline_runs[0]]):
            return
        unedited = takewhile(lambda run: not step.run.edit_since(matrix[run]), levels.current[::-1])
        runs = list(unedited)[::-1]
        # Other answers are to be expected of an edit.
        if len(runs) >= (LASTING_RUNS if self.standing == "other" else THIN_RUNS):
            self.accept_since(runs[0])

    # While one is open

    def _tell(self, step: Step, alarm: Regression, split: Split, fall: Split | None) -> Event:
        matrix, levels = step.matrix, self.levels
        if where_failed(matrix, levels.outcome, split.earlier, split.later):
            split = split.within(None)  # a broken deployment fails the cases that it happens to get
        is_opening, drop = not alarm.drops, Drop.of(split, levels.baseline)
        for old in alarm.drops:
            if old.is_like(drop):
                drop = drop.after(old)
        alarm.drops = [*(old for old in alarm.drops if not old.is_like(drop)), drop]
        alarm.good_runs, alarm.runs_unchecked = [], 0
        figures = split_figures(self.measure, split)
        if fall or levels.current[0] == alarm.since:
            before = (fall or split).earlier[-1]
            figures.edit = matrix[levels.current[0]].edit_since(matrix[before])
        change = RateChange(split.category, figures=figures)
        return Event("opened" if is_opening else "worsened", self.topic, alarm.since, change)

    def _recover(
        self, step: Step, alarm: Regression, whole: Split, rise: Candidate | None
    ) -> list[Event]:
        """The runs that may be back are those since a likely rise, or else the whole level."""
        matrix, levels = step.matrix, self.levels
        alarm.good_runs = []
        if alarm.awaits_judge or step.run.has_lax_judge(self.topic):
            return []
        was_lost = alarm.has_lost_its_cases
        alarm.has_lost_its_cases = not all(one.is_witnessed(step, levels) for one in alarm.drops)
        if alarm.has_lost_its_cases:
            return [] if was_lost else [Event("info", self.topic, None, CasesGone())]
        tries = [(whole, True)]
        if rise and rise.log_e >= SUBSTANTIAL:
            since_rise = levels.compare(matrix, levels.baseline, rise.split.later)
            bar = log(RISE_ODDS * max(len(levels.current), THIN_RUNS))
            tries.insert(0, (since_rise, rise.log_e >= bar))
        for gap, is_a_level in tries:
            runs = gap.later
            gaps = [(drop, drop.gap(levels, gap)) for drop in alarm.drops]
            if worse_part(step, gap, SUSPICIOUS) or not all(d.looks_back(step, g) for d, g in gaps):
                continue
            is_sure = is_a_level and all(drop.is_back(step, gap) for drop, gap in gaps)
            if is_sure and len(runs) >= alarm.good_runs_needed:
                category = alarm.drops[0].category if len(alarm.drops) == 1 else None
                usual, level = as_measured(self.measure, gap.within(category).effect)
                self._end(matrix, runs)
                self.recoveries.append(0)
                recovery = Recovery(self.measure.name, level, usual, category)
                return [Event("resolved", self.topic, alarm.since, recovery)]
            alarm.good_runs = alarm.good_runs or runs
        return []

    def _end(self, matrix: CaseMatrix, good_runs: list[str]) -> None:
        """Only the good runs can rejoin the baseline, so bad ones are never counted twice."""
        levels = self.levels
        levels.begin(matrix, len(good_runs))
        self.alarm, self.standing = None, "unclear"
        if not moved(levels.compare(matrix, levels.baseline, good_runs), SUSPICIOUS):
            levels.rejoin(matrix)
            self.standing = "same"

    def _rebase(self, runs: list[str]) -> None:
        self.levels.rebase(runs)
        self.alarm, self.standing, self.is_suspect = None, "same", False


def _worsening(step: Step, alarm: Regression, gap: Split, fall: Split | None) -> Split | None:
    """Return what to tell if the current level is clearly worse than people have heard."""
    told = {drop.category: drop.size for drop in alarm.drops if not drop.earlier}
    if fall and is_clear(step, fall, WORSE):
        # It was found against the bad level before it, so an open incident hides nothing.
        gap, fell = gap.within(fall.category), fall.effect.change
        before = effect_of(step.matrix, gap.scan.outcome, gap.earlier, fall.earlier, gap.scope)
        size = told.get(fall.category, before.change)
        growth = max(gap.effect.change - size, fell if _has_lasted(fall) else 0)
        if growth >= min(FURTHER_DROP, size / 2):
            is_in_gap = gap.effect.change - max(before.change, size, 0) >= fell / 2
            return gap if is_in_gap else fall
    for category, size in told.items():  # its first runs may have flattered the level
        effect = gap.within(category).effect
        if effect.change - CLEAR * effect.run_error >= size + max(FURTHER_DROP, size / 2):
            return gap.within(category)
    return None


def _standing(step: Step, gap: Split) -> Standing:
    """Of a level that is not shown to be worse."""
    if not moved(gap, SUBSTANTIAL):
        return "same"
    losses, gains = gap.evidence(WORSE), gap.evidence(BETTER)
    if gains >= SUSPICIOUS and is_clear(step, gap, BETTER):
        return "better"
    return "other" if losses >= step.bar.log_e and gains >= SUSPICIOUS else "unclear"


def _is_lasting_gain(step: Step, gap: Split) -> bool:
    earlier, gain = gap.earlier, -gap.effect.change
    # A baseline of one or two broken runs has no better claim than two good ones.
    lasting = min(max(len(earlier), 2), LASTING_RUNS)
    if gap.size < lasting or (len(earlier) < THIN_RUNS and gain < THIN_GAIN):
        return False
    each = (
        effect_of(step.matrix, gap.scan.outcome, earlier, [run]) for run in gap.later[-lasting:]
    )
    is_sure = gap.evidence(BETTER) >= step.bar.log_e + GAIN_HANDICAP
    return is_sure and all(-effect.change >= gain / 2 for effect in each)


def _is_collapse(split: Split) -> bool:
    """A few cases give little evidence even if all of them break, but such a run is not healthy."""
    is_small = split.scan.matrix.width <= MANY_CASES
    return is_small and split.within(None).effect.change > COLLAPSE


def _has_lasted(fall: Split) -> bool:
    return len(fall.earlier) >= LASTING_RUNS
