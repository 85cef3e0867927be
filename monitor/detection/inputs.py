"""Watching input tokens. The same prompt has the same length, unless something else is sent."""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.figures import context_figures
from monitor.detection.findings import Event, InputChange
from monitor.detection.run_data import hash_of
from monitor.detection.watch import Step, Watch
from monitor.domain.columns import Floats, Mask
from monitor.domain.defects import TOOL_LOOP
from monitor.domain.incident import Example

# All are judgement.
LASTING_RUNS = 2  # so that servers which take turns by the run are no change
STEADY_RUNS = 3  # that must have given a case one length, for each length that it is allowed
MOST_LENGTHS = 4  # a case with more varies by itself
REMEMBERED_RUNS = 30
FEWEST_CASES, LEAST_SHARE = 3, 0.01  # truncation strikes only the longest prompts
PLAIN_SHARE = 1 / 3  # more than servers that share the calls can move by chance
EXAMPLES = 3


@dataclass
class InputWatch(Watch):
    """A notice is over at once: from then on, the new lengths are known ones."""

    metric: str = "input"
    alarm: None = None
    recent: list[str] = field(default_factory=list)
    told_at: str | None = None  # the run of the last notice

    def runs_in_use(self) -> list[str]:
        return self.recent

    def observe(self, step: Step) -> list[Event]:
        run, matrix = step.run, step.matrix
        if np.isnan(matrix.rows("input_tokens", [run.id])).all():
            return []
        unedited = takewhile(lambda one: run.is_asked_like(matrix[one]), reversed(self.recent))
        self.recent = [*list(unedited)[::-1], run.id][-REMEMBERED_RUNS - LASTING_RUNS :]
        earlier, latest = self.recent[:-LASTING_RUNS], self.recent[-LASTING_RUNS:]
        if len(earlier) < STEADY_RUNS or self.told_at == latest[0]:  # the rest of the same roll-out
            return []
        after = matrix.rows("input_tokens", latest)
        if not ((after[-1] > 0) & (after[-1] != matrix.rows("input_tokens", earlier[-1:]))).any():
            return []  # the usual case, in which the comparison is spared
        before = matrix.rows("input_tokens", earlier)
        is_loop = np.nan_to_num(matrix.rows("reply_scan", [run.id])[0]).astype(int) & TOOL_LOOP
        results = (before > 0).sum(0)  # some servers report 0 when they have not counted
        compared = (results >= STEADY_RUNS) & (after > 0).all(0) & (is_loop == 0)
        is_steady = _lengths(before) <= np.minimum(results // STEADY_RUNS, MOST_LENGTHS)
        is_new = (after == after[-1]).all(0) & (before != after[-1]).all(0)
        moved = compared & is_steady & is_new
        varying = compared & (_lengths(before[-STEADY_RUNS:]) > 1)
        cases, moved_cases = matrix.count_cases(compared), matrix.count_cases(moved)
        is_plain = moved_cases > FEWEST_CASES and moved.sum() >= PLAIN_SHARE * compared.sum()
        is_enough = moved_cases >= max(min(FEWEST_CASES, cases), LEAST_SHARE * cases)
        if not (is_plain or (is_enough and moved.sum() > 2 * varying.sum())):
            return []
        self.told_at = run.id
        change = _finding(matrix, self.recent, before, after[-1], moved, compared)
        return [Event("notice", self.metric, latest[0], change)]


def _lengths(rows: Floats) -> Floats:
    """How many different ones each case has had."""
    ordered = np.sort(np.nan_to_num(rows), axis=0)
    counts: Floats = (np.diff(ordered, axis=0, prepend=0) > 0).sum(0)
    return counts


def _finding(
    matrix: CaseMatrix, recent: list[str], rows: Floats, new: Floats, moved: Mask, compared: Mask
) -> InputChange:
    earlier, latest = recent[:-LASTING_RUNS], recent[-LASTING_RUNS:]
    last_known = len(rows) - 1 - (rows > 0)[::-1].argmax(0)
    old = rows[last_known, np.arange(matrix.width)]
    shifts = new - old
    figures = context_figures(matrix, earlier, latest)
    figures.before, figures.after = float(old[moved].mean()), float(new[moved].mean())
    largest = sorted(np.flatnonzero(moved), key=lambda at: -abs(shifts[at]))
    figures.examples = [
        Example(
            key=hash_of(matrix.keys[at]),
            id=matrix.case_ids[at],
            run=latest[-1],
            before=int(old[at]),
            after=int(new[at]),
        )
        for at in list({matrix.keys[at]: at for at in largest}.values())[:EXAMPLES]
    ]
    unmoved = old[compared & (shifts == 0)]
    return InputChange(
        cases=matrix.count_cases(moved),
        out_of=matrix.count_cases(compared),
        least=int(shifts[moved].min()),
        most=int(shifts[moved].max()),
        only_longest=bool(len(unmoved) and old[moved].min() >= unmoved.max()),
        figures=figures,
    )
