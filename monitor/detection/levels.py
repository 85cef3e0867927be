"""A history of accuracy, a score or refusals as a row of levels: stretches of runs with no change.

Only the current level and the baseline are kept. monitor.detection.rates says what they mean.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from math import log
from typing import NamedTuple

import numpy as np

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.evalue import MAX_WINDOW
from monitor.detection.noise import swings
from monitor.detection.scan import BETTER, WORSE, Scan, Split, window_prior
from monitor.detection.watch import FULL_BASELINE, Step, grown
from monitor.domain.columns import Floats

# A known start is one window instead of many, and is rare. So the bar falls from 100 to 20.
KNOWN_START = log(5)
# The rest are judgement.
KNOWN_START_RUNS = 8  # after which the other windows see as much
LARGE_CHANGE = 0.15  # three times what healthy runs of 200 cases differ by at the most
ROUNDING = 1e-6


class Candidate(NamedTuple):
    """The likeliest place at which a level has changed in one direction."""

    split: Split
    log_e: float  # for a change at any place


@dataclass
class Levels:
    outcome: str  # as for `Columns.values`: a loss from 0 to 1
    current: list[str] = field(default_factory=list)  # its first runs and its latest
    baseline: list[str] = field(default_factory=list)  # empty while it is the current level
    is_fixed: bool = False  # a person chose the baseline's runs, so no others join them
    swings: list[float] = field(default_factory=list)  # of earlier levels; see noise.py
    runs_seen: int = 0  # since learning began

    @property
    def baseline_runs(self) -> list[str]:
        """Its latest runs are being tested, so they do not count once it is full."""
        runs = self.baseline or self.current
        return runs[: max(FULL_BASELINE, len(runs) - MAX_WINDOW)]

    def add(self, matrix: CaseMatrix, run: str) -> None:
        self._extend(matrix, [run])
        self.runs_seen += 1

    def candidates(self, step: Step) -> dict[int, Candidate]:
        """Test the current level for a change in each direction."""
        if len(self.current) < 2 or not (step.matrix.rows(self.outcome, self.current) > 0).any():
            return {}  # the usual case for refusals
        scan = Scan(step.matrix, self.outcome, self.current, self.swings)
        masks = step.matrix.category_masks
        categories = [None, *masks]
        scopes = np.array([np.ones(step.matrix.width, bool), *masks.values()])
        handicaps = np.array([0, *[log(max(len(masks), 1))] * len(masks)])
        # Until some runs have shown how much they vary, only a large change counts.
        is_early = self.runs_seen - scan.windows < step.rules.detect.learning_runs
        changes = scan.changes(scopes) if is_early.any() else np.zeros(len(scopes))
        prior, found = self._prior(step, len(scan.windows)), {}
        for direction in (WORSE, BETTER):
            evidence = scan.evidence(direction, scopes & scan.without_lone_case) - handicaps
            evidence[is_early[:, None] & (direction * changes < LARGE_CHANGE - ROUNDING)] = -np.inf
            evidence += prior[:, None]
            strengths = np.logaddexp.reduce(evidence)
            scope = 0 if strengths[0] >= step.bar.log_e else int(strengths.argmax())
            split = Split(scan, int(evidence[:, scope].argmax()) + 1, categories[scope])
            found[direction] = Candidate(split, float(strengths[scope]))
        return found

    def begin(self, matrix: CaseMatrix, size: int) -> None:
        """Begin a level with the latest runs. The one that ends stays the baseline, if it was."""
        earlier, self.current = self.current[:-size], self.current[-size:]
        own = swings(matrix.rows(self.outcome, earlier)).astype(float).round(2).tolist()
        self.swings = [*self.swings, *own][-FULL_BASELINE:]
        self.baseline = self.baseline or earlier

    def rejoin(self, matrix: CaseMatrix) -> None:
        """Make one level of the baseline and the current one. The runs between are forgotten."""
        if not self.is_fixed:
            later, self.current, self.baseline = self.current, self.baseline, []
            self._extend(matrix, later)

    def rebase(self, runs: list[str]) -> None:
        """Make these runs both the current level and the baseline."""
        self.current, self.baseline, self.is_fixed = runs, [], False

    def fix(self, runs: list[str]) -> None:
        self.baseline, self.is_fixed = runs, True

    def since_baseline(self) -> list[str]:
        """Return the current level's runs, less those up to the last that a person has chosen."""
        return list(takewhile(lambda run: run not in self.baseline, self.current[::-1]))[::-1]

    def compare(self, matrix: CaseMatrix, earlier: list[str], later: list[str]) -> Split:
        return Split.between(matrix, self.outcome, earlier, later, self.swings)

    def _extend(self, matrix: CaseMatrix, runs: list[str]) -> None:
        """The first runs stay for good, so that a slow decay cannot drag the level down."""
        for run in runs:
            self.current.append(run)
            if len(self.current) > MAX_WINDOW:
                *first, leaving = self.current[:-MAX_WINDOW]
                self.current[:-MAX_WINDOW] = grown(matrix, self.outcome, first, leaving)

    def _prior(self, step: Step, windows: int) -> Floats:
        """An edit, a new version or a probe's change makes a split likely at its run."""
        prior, matrix = window_prior(windows), step.matrix
        # A probe that sees a change every day must not lower the bar every day.
        probed = sum(matrix[run].trigger == "probe" for run in self.current[-MAX_WINDOW:])
        for size in range(1, min(windows, KNOWN_START_RUNS) + 1):
            before, run = self.current[-size - 1], self.current[-size]
            if run == step.known_change or matrix[run].edit_since(matrix[before]):
                prior[size - 1] = KNOWN_START - log(max(probed, 1))
        return prior
