"""The `serve` processes of one database, and which of them does what."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.domain.lease import Leased


class Worker(Leased):
    id: str = ""  # the longest-serving worker has the lowest
    host: str
    config: str  # a hash, which is equal for workers that would do the same
    monitors: list[str]
    channels: list[str]


@dataclass(frozen=True)
class Share:
    """What one worker looks after.

    The config of the longest-serving worker governs, so a deploy takes effect once, when the last
    old worker has gone, and one that is aborted changes nothing. A monitor or a channel that this
    config lacks goes to the next config that has it, so that none is left unattended.
    """

    governs: bool
    monitors: frozenset[str]
    others_monitors: frozenset[str] = frozenset()  # that workers with another config look after
    channels: frozenset[str] = frozenset()
    others_channels: frozenset[str] = frozenset()

    @classmethod
    def among(cls, workers: Sequence[Worker], config: str) -> "Share":
        """`workers` are the live ones, the longest-serving first."""
        by_monitor = {name: one.config for one in reversed(workers) for name in one.monitors}
        by_channel = {name: one.config for one in reversed(workers) for name in one.channels}
        monitors = frozenset(name for name, one in by_monitor.items() if one == config)
        channels = frozenset(name for name, one in by_channel.items() if one == config)
        return cls(
            governs=workers[0].config == config,
            monitors=monitors,
            others_monitors=frozenset(by_monitor) - monitors,
            channels=channels,
            others_channels=frozenset(by_channel) - channels,
        )

    def delivers_to(self, channel: str) -> bool:
        """Alerts for a channel that no config has must still be given up in the end."""
        return channel in self.channels or (self.governs and channel not in self.others_channels)
