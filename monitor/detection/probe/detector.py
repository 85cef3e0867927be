"""Reads an endpoint's checks one at a time, for the service and for a backtest alike."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field

from monitor.detection.probe import answers, daily, input_tokens, logprobs, steady_cases
from monitor.detection.probe.baseline import ProbeBaseline, Sample, sample_of
from monitor.detection.probe.evidence import CHANGE, DOUBT, TRACE, SignalEvidence
from monitor.detection.probe.served_names import ServedNames
from monitor.domain.probe import Change, Check, Reading, Signal
from monitor.domain.record import Record

SIGNALS: dict[Signal, Callable[[ProbeBaseline, Sequence[Sample]], SignalEvidence | None]] = {
    "logprobs": logprobs.evidence,
    "answers": answers.evidence,
    "steady_cases": steady_cases.evidence,
    "input_tokens": input_tokens.evidence,
}
LEARNING_CHECKS = 12
# The baseline trails the present, so that a change cannot enter it unseen.
LAG, LONGEST_LAG = 8, 16
REMEMBERED_STATES, REMEMBERED_ONSETS = 3, 64
QUICK = 3  # checks, in which a clear change shows
BACK, SURELY_BACK = 0.5, 0.1  # of the margin; a return takes three checks, or two sure ones
ALTERNATION_CHECKS = 144  # a day, at one check in ten minutes


class ProbeDetectorState(Record):
    baseline: ProbeBaseline = Field(default_factory=ProbeBaseline)
    recent: list[Sample] = Field(default_factory=list)  # not yet in the baseline
    remembered: list[ProbeBaseline] = Field(default_factory=list)  # the one left last is last
    left_by: Signal | None = None  # the signal of the last change
    margin: float = 0  # by it, the least distance from the state left that a check has had since
    alternating_for: int = 0  # checks in which a further return is routine
    names: ServedNames = Field(default_factory=ServedNames)
    onsets: list[daily.Onset] = Field(default_factory=list)
    last_time: float | None = None  # POSIX, of the last check

    @property
    def is_learning(self) -> bool:
        return self.baseline.checks + len(self.recent) < LEARNING_CHECKS


class ProbeDetector:
    """Every change is in a reading. What is remembered only decides whether it is routine."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._state = ProbeDetectorState.model_validate(state or {})

    def state(self) -> dict[str, Any]:
        return self._state.model_dump(mode="json", exclude_defaults=True)

    def observe(self, check: Check) -> Reading:
        state = self._state
        sample = sample_of(check.id, check.replies, state.baseline.prompts)
        if not sample.prompts:  # an outage is not a change
            return Reading(state="learning" if state.is_learning else "steady")
        sample.after, sample.time = state.last_time, check.time.timestamp()
        state.last_time, state.alternating_for = sample.time, max(state.alternating_for - 1, 0)
        # The first baseline takes all that comes, such as replicas that differ.
        is_watched = bool(state.remembered) or not state.is_learning
        state.recent.append(logprobs.scored(state.baseline, sample))
        found = _evidence(state.baseline, state.recent)
        signals = list(found) if found and not state.is_learning else check.offered_signals
        reading = Reading(state="steady", signals=signals)
        if first := next(iter(found.values()), None):
            reading.distance, reading.usual_distance = first.distance, first.usual_distance
        # Evidence that the last check does not add to is a blip which has passed.
        rising = {signal: one for signal, one in found.items() if is_watched and one.latest > 0}
        shown = {signal: one for signal, one in rising.items() if one.strength >= CHANGE}
        back = self._checks_back()
        if change := state.names.observe(check.id, check.served_names) or self._change(shown, back):
            self._move(change, shown)
            return reading.model_copy(update={"state": "changed", "change": change})
        has_new_name = not check.served_names.isdisjoint(state.names.sighted)
        if state.is_learning:
            reading.state = "learning"
        elif has_new_name or any(one.strength >= DOUBT for one in rising.values()):
            reading.state = "doubt"
        held = [one.checks for one in found.values() if is_watched and one.strength >= TRACE]
        lag = min(LAG, state.baseline.checks // 2)  # a young baseline needs the checks more
        lag = min(max([lag, len(back), *held]), LONGEST_LAG - 1)
        for _ in range(min(len(state.recent) - lag, 2)):  # two, to keep every step short
            state.baseline.add(state.recent.pop(0))
        return reading

    def _checks_back(self) -> list[float]:
        """For the last checks that fit the state just left, their distances in margins."""
        state, shares = self._state, []
        for sample in state.recent[-QUICK:]:
            if not (state.left_by and state.margin and state.is_learning):
                return []
            if one := _against(state.remembered[-1], [sample]).get(state.left_by):
                shares.append(one.excess / state.margin)
                if shares[-1] >= (BACK if one.latest < TRACE else SURELY_BACK):
                    state.margin, shares = state.margin * max(min(1, *shares), 0), []
        return shares

    def _change(self, shown: dict[Signal, SignalEvidence], back: list[float]) -> Change | None:
        state, windows = self._state, [(signal, one.checks) for signal, one in shown.items()]
        if state.left_by and (len(back) == QUICK or sum(one < SURELY_BACK for one in back) == 2):
            windows.append((state.left_by, len(back)))
        if not windows:
            return None
        (signal, checks), labels = windows[0], [one.label for one in state.recent]
        return Change(signal=signal, since_check=labels[-checks], opened_check=labels[-1])

    def _move(self, change: Change, shown: dict[Signal, SignalEvidence]) -> None:
        """Leave the baseline for a remembered or a new one, and say what kind of change it is."""
        state, left = self._state, self._state.baseline
        while len(state.recent) > 2 and state.recent[0].label != change.since_check:
            left.add(state.recent.pop(0))
        changed, state.recent, state.left_by = state.recent, [], change.signal
        away = [_against(left, [one]).get(change.signal) for one in changed]
        state.margin = min((one.excess for one in away if one), key=abs, default=0)
        # The change may have come in the middle of the first of these checks.
        known = self._recognise(change, changed[1:] if len(changed) > QUICK else changed)
        state.baseline = ProbeBaseline() if known is None else state.remembered.pop(known)
        for sample in changed[1:][-QUICK:]:
            state.baseline.add(logprobs.scored(state.baseline, sample))
        left.shrink()
        left.scores = left.scores or state.baseline.first_scores[: len(left.prompts)]  # too brief
        state.remembered = [*state.remembered, left][-REMEMBERED_STATES:]
        change.is_return |= known is not None
        if not change.served_model and self._is_daily(changed[0], shown):
            change.routine = "daily"
            return
        if change.is_return and state.alternating_for:
            change.routine = "alternating"
        state.alternating_for = ALTERNATION_CHECKS if change.is_return else 0

    def _recognise(self, change: Change, samples: list[Sample]) -> int | None:
        """The place of the remembered state that the checks fit best, if they fit any."""
        fits = []
        for place, baseline in enumerate(self._state.remembered):
            found = _against(baseline, samples)
            if change.signal in found or (found and change.is_return):  # the latter, by its name
                fits.append((max(one.strength for one in found.values()), place))
        return min(fits)[1] if fits and min(fits)[0] < DOUBT else None

    def _is_daily(self, first: Sample, shown: dict[Signal, SignalEvidence]) -> bool:
        """Also remembers the change. Steady cases are scores, which a date leaves alone."""
        sizes = {signal: one.excess for signal, one in shown.items()}
        if not (first.after and first.time and sizes) or "steady_cases" in sizes:
            return False
        state, onset = self._state, daily.Onset(first.after, first.time, sizes)
        state.onsets = [*state.onsets, onset][-REMEMBERED_ONSETS:]
        return daily.is_daily(onset, state.onsets)


def _evidence(baseline: ProbeBaseline, samples: Sequence[Sample]) -> dict[Signal, SignalEvidence]:
    return {name: one for name, test in SIGNALS.items() if (one := test(baseline, samples))}


def _against(baseline: ProbeBaseline, samples: Sequence[Sample]) -> dict[Signal, SignalEvidence]:
    """For a baseline other than the one that scored the samples."""
    return _evidence(baseline, [logprobs.scored(baseline, sample) for sample in samples])
