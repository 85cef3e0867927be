"""Watching accuracy or a score. A judge may give the grades, and a change may then be its own."""

from dataclasses import dataclass

from monitor.detection.figures import split_figures
from monitor.detection.findings import Event, GradesMoved, JudgeMoved, RateChange
from monitor.detection.judges import check_judge
from monitor.detection.levels import Candidate, Levels
from monitor.detection.rates import SUBSTANTIAL, RateWatch
from monitor.detection.scan import BETTER, WORSE
from monitor.detection.watch import Step
from monitor.domain.columns import SHORTFALL
from monitor.domain.incident import Figures, RejudgedSample
from monitor.domain.metrics import MEASURES, Measure, score_measure


@dataclass
class GradeWatch(RateWatch):
    floor: float | None = None  # the baseline's level, if no drop from it could show

    @classmethod
    def of_score(cls, name: str) -> "GradeWatch":
        return cls("score", Levels(SHORTFALL + name))

    @property
    def measure(self) -> Measure:
        if self.metric == "score":
            return score_measure(self.levels.outcome.removeprefix(SHORTFALL))
        return MEASURES[self.metric]

    @property
    def topic(self) -> str:
        return self.measure.topic

    def observe(self, step: Step) -> list[Event]:
        levels = self.levels
        has_split, fall, found = self._add_run(step)
        baseline, sample = levels.baseline, self._check_judge(step)
        if sample and sample.has_moved:
            if not has_split:
                self._begin_with_judge(step, sample, found)
            return self._on_like_grades(step, sample)
        was_lax = fall and step.matrix[fall.earlier[-1]].has_lax_judge(self.topic)
        if was_lax or levels.baseline != baseline:
            fall = None  # it fell from grades that are not like today's
        events = self._compare(step, fall, found)
        self._note_check(step, events, sample)
        is_news = has_split or events or (self.alarm and self.alarm.is_due_a_check)
        if is_news and baseline and not sample and step.run.is_judge_unasked(self.topic):
            events.append(Event("doubt", self.topic, None, GradesMoved(baseline)))
        return events

    def _check_judge(self, step: Step) -> RejudgedSample | None:
        """Return what today's judge made of this baseline's replies, if it graded any."""
        levels, run, alarm = self.levels, step.run, self.alarm
        if alarm and self.topic in run.unchecked_judge:
            alarm.awaits_judge = run.unchecked_judge[self.topic] != "no_replies"
            alarm.runs_unchecked = alarm.runs_unchecked or 0
        if not run.rejudged or not levels.baseline:
            return None
        own = {old: copy for old, copy in run.rejudged.items() if old in levels.baseline}
        sample = check_judge(step, self.measure, levels, own or run.rejudged)
        if not own:  # another topic's baseline, or the one before an undo
            if alarm and sample and sample.has_moved:
                alarm.awaits_judge, alarm.runs_unchecked = True, 0
            return None
        if not sample and self.measure.of(step.matrix[next(iter(own.values()))]) is not None:
            levels.baseline = list(own.values())  # a regrade has reached only the copies
        if alarm:
            alarm.awaits_judge = False
        return sample

    def _begin_with_judge(
        self, step: Step, sample: RejudgedSample, found: dict[int, Candidate]
    ) -> None:
        """Leave out of the current level the runs that may have the old grades."""
        likely = found.get(WORSE if sample.after < sample.before else BETTER)
        if len(self.levels.current) > 1:
            is_known = likely and likely.log_e >= SUBSTANTIAL
            self.levels.begin(step.matrix, likely.split.size if likely and is_known else 1)

    def _on_like_grades(self, step: Step, sample: RejudgedSample) -> list[Event]:
        """The judge has moved, so the runs that it has graded again become the baseline."""
        levels = self.levels
        levels.baseline, since = list(sample.rejudged.values()), levels.current[0]
        for drop in self.alarm.drops if self.alarm else ():
            drop.earlier = []  # the levels that they fell from have the old grades
        gap = levels.compare(step.matrix, levels.baseline, levels.since_baseline())
        model = split_figures(self.measure, gap)
        events = self._compare(step, None, {})
        self._note_check(step, events, sample)
        figures = Figures(
            before=model.before, after=model.after, low=model.low, high=model.high, judge=sample
        )
        notice = JudgeMoved(bool(self.alarm), figures=figures)
        return [Event("notice", "judge", since, notice), *events]

    def _note_check(self, step: Step, events: list[Event], sample: RejudgedSample | None) -> None:
        if (alarm := self.alarm) and alarm.runs_unchecked is not None:
            alarm.runs_unchecked += 1
            # A judge that seems to explain half of the drop is asked again, if that is not clear.
            half = max((drop.size for drop in alarm.drops), default=0) / 2
            if sample and (sample.has_moved or sample.before - sample.after < half):
                alarm.runs_unchecked = None
        for event in events:
            figures = event.finding.figures
            figures.unchecked_judge = step.run.unchecked_judge.get(self.topic)
            if sample and isinstance(event.finding, RateChange):
                figures.judge = sample
                if figures.edit and figures.edit.cause == "judge":  # its part is known now
                    figures.edit = None
