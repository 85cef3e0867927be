"""Telling a new served version from servers that merely take turns.

A served name, weights and declared metadata identify a version outright. Fingerprints and upstream
providers vary from call to call, so only a new one that displaces the old and stays counts.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.detection.case_matrix import CaseMatrix
from monitor.detection.findings import VersionChange
from monitor.detection.run_data import RunData
from monitor.domain.hashes import digest
from monitor.domain.incident import Figures
from monitor.domain.run import Served

# By judgement: a gradual roll-out is one change, and a server that takes a turn or two is none.
STILL_SERVED = 0.1  # the share of a run's replies at which the old version counts as present
LASTING_RUNS = 3
REMEMBERED = 64  # only keeps the stored state small

VersionIdentity = list[Any]  # name, weights, metadata


@dataclass
class Versions:
    current: VersionIdentity | None = None
    labels: dict[str, str] = field(default_factory=dict)  # by identity, as JSON
    servers: list[str] = field(default_factory=list)  # fingerprints and upstreams seen so far
    last_server: str | None = None
    pending: list[str] = field(default_factory=list)  # runs in a row served by the newcomer
    newcomer: str | None = None

    def observe(self, run: RunData) -> tuple[str | None, VersionChange | None, list[str]]:
        """The run's revision; a notice if one has begun; and the runs that it began with."""
        identity = self._identity(run)
        if identity is None:
            return None, None, []
        key, server = json.dumps(identity), _server(run)
        is_new = key not in self.labels
        if is_new:
            self._label(identity, server)
        old = self.current = self.current or identity
        if identity != old:
            crowded_out = identity[0] == old[0] or _share(run, old[0]) < STILL_SERVED
            if (self._persists(run, key) >= LASTING_RUNS or is_new) and crowded_out:
                self.current = identity
                return self._begin(run, key, *_differences(old, identity))
        elif server and self.servers and _known_share(run, self.servers) < STILL_SERVED:
            needed = LASTING_RUNS - (len(self.servers) == 1)
            if self._persists(run, server) >= needed:
                self._label(identity, server)
                sides = (f"{identity[0]} ({one})" for one in (self.last_server, server))
                return self._begin(run, key, *sides)
            return self.labels[key], None, []
        else:
            if self.newcomer and self.newcomer not in self.labels:
                self.servers.append(self.newcomer)  # it came and went, so they take turns
            self.pending, self.newcomer = [], None
        self._note_servers(run)
        return self.labels[key], None, []

    def _identity(self, run: RunData) -> VersionIdentity | None:
        """What a run does not report is taken to be unchanged."""
        name, weights = _most_common(run, "model"), _most_common(run, "weights")
        metadata = json.dumps(run.metadata, sort_keys=True, default=str) if run.metadata else None
        if self.current:
            name = name or self.current[0]
            if name == self.current[0] and weights and not self.current[1]:
                label = self.labels[json.dumps(self.current)]
                self.current[1] = weights
                self.labels[json.dumps(self.current)] = label
            weights = weights or (self.current[1] if name == self.current[0] else None)
        return [name or "unnamed", weights, metadata] if name or weights or metadata else None

    def _persists(self, run: RunData, newcomer: str) -> int:
        earlier = self.pending if newcomer == self.newcomer else []
        self.pending = [*earlier, run.id][-LASTING_RUNS:]
        self.newcomer = newcomer
        return len(self.pending)

    def _label(self, identity: VersionIdentity, server: str | None) -> None:
        self.labels[json.dumps(identity)] = f"{identity[0]}@{digest([identity, server], 6)}"
        for key in list(self.labels)[:-REMEMBERED]:
            if key != json.dumps(self.current):
                del self.labels[key]

    def _begin(
        self, run: RunData, key: str, old: str, new: str
    ) -> tuple[str, VersionChange, list[str]]:
        runs, self.pending, self.newcomer = self.pending, [], None
        self._note_servers(run)
        figures = Figures(version_before=old, version_after=new)
        return self.labels[key], VersionChange(figures=figures), runs

    def _note_servers(self, run: RunData) -> None:
        seen = filter(None, map(_server_of, run.served[:8]))
        self.servers = list(dict.fromkeys([*seen, *self.servers]))[:REMEMBERED]
        self.last_server = _server(run) or self.last_server


def version_change(
    matrix: CaseMatrix, baseline: Sequence[str], changed: Sequence[str]
) -> tuple[str, str, str] | None:
    """The first of the changed runs that something else served, and the names before and in it.

    Not the last, since a reader would then roll back to a version that was already bad.
    """
    if not baseline or not _served_otherwise(matrix, baseline, changed[-1]):
        return None
    changes = ((run, _served_otherwise(matrix, baseline, run)) for run in changed)
    return next((run, *names) for run, names in changes if names)


def _served_otherwise(
    matrix: CaseMatrix, baseline: Sequence[str], run_id: str
) -> tuple[str, str] | None:
    last, now = matrix[baseline[-1]], matrix[run_id]
    old, new = (Versions()._identity(run) for run in (last, now))
    if not old or not new:
        return None
    if not (old[1] and new[1]):
        old[1] = new[1] = None
    if old != new:
        return _differences(old, new)
    usual = {_server_of(entry) for run in baseline for entry in matrix[run].served}
    if len(usual) <= len(baseline) / 2 and _server(now) and _server(now) not in usual:
        before, after = (f"{new[0]} ({_server(run)})" for run in (last, now))
        return before, after
    return None


def _differences(old: VersionIdentity, new: VersionIdentity) -> tuple[str, str]:
    def describe(identity: VersionIdentity, other: VersionIdentity) -> str:
        own, others = (json.loads(side[2] or "{}") for side in (identity, other))
        details = [f"{key} {value}" for key, value in own.items() if others.get(key) != value]
        if identity[1] and identity[1] != other[1]:
            details.insert(0, f"weights {identity[1][:24]}")
        return f"{identity[0]} ({', '.join(details)})" if details else str(identity[0])

    return describe(old, new), describe(new, old)


def _most_common(run: RunData, part: str) -> str | None:
    shares: defaultdict[str, float] = defaultdict(float)
    for entry in run.served:
        if value := getattr(entry, part):
            shares[value] += entry.share
    return max(shares, key=shares.__getitem__, default=None)


def _share(run: RunData, name: str) -> float:
    return float(sum(entry.share for entry in run.served if entry.model == name))


def _server_of(entry: Served) -> str | None:
    return " ".join(filter(None, (entry.upstream, entry.fingerprint))) or None


def _server(run: RunData) -> str | None:
    return _server_of(run.served[0]) if run.served else None


def _known_share(run: RunData, servers: Sequence[str]) -> float:
    return float(sum(entry.share for entry in run.served if _server_of(entry) in servers))
