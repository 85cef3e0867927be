"""Whether two endpoints' replies to the same probe checks tell them apart."""

from monitor.domain.probe import Signal
from monitor.domain.record import Record


class SignalComparison(Record):
    """Mean distances between two replies to one prompt.

    They are in nats for logprobs and in tokens for input tokens. For answers they are the
    share of pairs that disagree.
    """

    signal: Signal
    differs: bool
    between: float
    within_a: float
    within_b: float
    p_value: float
    prompts: int  # that both endpoints answered at least twice


class ProbeComparison(Record):
    differ: bool
    signals: list[SignalComparison]  # empty if the replies were too few to compare
