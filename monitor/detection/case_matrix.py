"""The runs that a detector remembers, lined up case by case. Each repeat has its own column."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.detection.run_data import RunData
from monitor.domain.columns import Counts, Floats, Mask
from monitor.domain.price import Rates

Loader = Callable[[Sequence[str]], Sequence[RunData]]


class CaseMatrix:
    def __init__(self, load: Loader | None = None) -> None:
        self._load = load
        self._masks: dict[str, Mask] | None = None
        self._runs: dict[str, RunData] = {}
        self.price: Rates | None = None  # the one list at which tokens are priced
        self._start_index()

    def add(self, run: RunData) -> None:
        if self.width > 3 * len(run.keys):  # mostly cases that have left the set
            self._start_index()
        if run.price != self.price:
            self.price = run.price
            self._rows.pop("cost_usd", None)
        self._runs[run.id] = run
        self._place(run)

    def keep(self, ids: Collection[str]) -> None:
        for gone in self._runs.keys() - ids:
            del self._runs[gone]
            self._columns.pop(gone, None)
            for rows in self._rows.values():
                rows.pop(gone, None)

    def fetch(self, ids: Collection[str]) -> None:
        """Make these runs available. Columns can be added, so do this before taking matrices."""
        if missing := [one for one in ids if one not in self._runs]:
            assert self._load is not None
            self._runs |= {run.id: run for run in self._load(missing)}
        for one in ids:
            if one not in self._columns:
                self._place(self._runs[one])

    def __getitem__(self, run_id: str) -> RunData:
        return self._runs[run_id]

    @property
    def width(self) -> int:
        return len(self.keys)

    @property
    def category_masks(self) -> dict[str, Mask]:
        """Empty unless there are several, since one category is the whole set."""
        if self._masks is None:
            names = sorted(set(filter(None, self.categories)))
            labels = np.array(self.categories, object)
            self._masks = {name: labels == name for name in names if len(names) > 1}
        return self._masks

    def count_cases(self, columns: Mask) -> int:
        return int(np.count_nonzero(np.bincount(self.clusters[columns])))

    def rows(self, name: str, ids: Sequence[str]) -> Floats:
        """Runs by cases, with NaN where nothing is known. `name` is as for `Columns.values`."""
        rows = self._rows.setdefault(name, {})
        for one in ids:
            if one not in rows:
                rows[one] = np.full(self.width, np.nan, np.float32)
                rows[one][self._columns[one]] = self._runs[one].values(name, self.price)
        found = np.array([rows[one] for one in ids], np.float32).reshape(len(ids), self.width)
        if name == "refused" and self._latest:  # another detector's count would pass for a change
            revision = self._latest.refusal_revision
            found[[self._runs[one].refusal_revision != revision for one in ids]] = np.nan
        return found

    def served_by(self, part: str, ids: Sequence[str]) -> NDArray[np.object_]:
        """Runs by cases: that field of the Served that answered, or an empty text."""
        found = np.full((len(ids), self.width), "", object)
        for row, run in zip(found, map(self._runs.__getitem__, ids), strict=True):
            names = np.array([*(getattr(entry, part) or "" for entry in run.served), ""], object)
            row[self._columns[run.id]] = names[0 if run.served_by is None else run.served_by]
        return found

    def _start_index(self) -> None:
        self._index: dict[tuple[str, int], int] = {}
        self._columns: dict[str, Counts] = {}
        self._rows: dict[str, dict[str, Floats]] = {}
        self._masks = None
        self._latest: RunData | None = None
        self.keys: list[str] = []
        self.case_ids: list[str] = []
        self.categories: list[str | None] = []
        self.clusters: Counts = np.zeros(0, np.intp)  # the repeats of a case share a number

    def _place(self, run: RunData) -> None:
        units = list(zip(run.keys, run.repeats.tolist(), strict=True))
        if new := [unit for unit in dict.fromkeys(units) if unit not in self._index]:
            self._index |= {unit: self.width + at for at, unit in enumerate(new)}
            self.keys += [key for key, _ in new]
            self.case_ids += [""] * len(new)
            self.categories += [None] * len(new)
            self.clusters = np.unique(self.keys, return_inverse=True)[1]
            self._rows.clear()
        columns = [self._index[unit] for unit in units]
        self._columns[run.id] = np.array(columns, np.intp)
        # A case can be renamed or moved to another category: the latest run names it.
        is_latest = self._latest is None or run.time >= self._latest.time
        for column, case_id, category in zip(columns, run.case_ids, run.categories, strict=True):
            if is_latest or not self.case_ids[column]:
                self.case_ids[column], self.categories[column] = case_id, category
        self._masks = None
        if is_latest:
            self._latest = run
