"""What is kept of a check, and of the checks that make a baseline. Both are bounded."""

import zlib
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import TypeVar

from pydantic import ConfigDict, Field

from monitor.detection.probe.vectors import code, pack
from monitor.domain.probe import ProbeReply
from monitor.domain.record import Record

Item = TypeVar("Item")

# These bound the size of the state and the time of a step.
CHECK_PROMPTS, CHECK_VECTORS, CHECK_ANSWERS = 32, 32, 256
VECTOR_REPEATS, ANSWER_REPEATS = 8, 32
BASELINE_CHECKS, BASELINE_PROMPTS, BASELINE_VECTORS = 100, 64, 800
REMEMBERED_VECTORS, ANSWERS_PER_VECTOR = 192, 3
LENGTHS, OUTCOMES = 16, 24  # of one prompt
STALE_CHECKS = 24  # a prompt that was not asked for so long gives its place to a new one


class PromptReplies(Record):
    """To one prompt, the oldest first."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    vectors: list[bytes] = Field(default_factory=list)
    answers: list[list[int]] = Field(default_factory=list)  # a list for each check
    lengths: list[int] = Field(default_factory=list)  # input tokens
    failures: list[int] = Field(default_factory=list)  # of a steady case, 1 or 0
    scores: list[float] = Field(default_factory=list)  # a check's vectors, from the baseline's
    last_check: int = 0  # in a baseline


class Sample(Record):
    """One check."""

    label: str
    prompts: dict[str, PromptReplies]
    time: float | None = None  # POSIX
    after: float | None = None  # the time of the check before


class ProbeBaseline(Record):
    checks: int = 0
    prompts: dict[str, PromptReplies] = Field(default_factory=dict)
    scores: list[float] = Field(default_factory=list)
    first_scores: list[float] = Field(default_factory=list)  # from when it had few vectors

    def add(self, sample: Sample) -> None:
        self.checks += 1
        if len(self.prompts) >= BASELINE_PROMPTS:
            stale = self.checks - STALE_CHECKS
            self.prompts = {k: one for k, one in self.prompts.items() if one.last_check >= stale}
        for prompt, new in sample.prompts.items():
            if prompt not in self.prompts and len(self.prompts) >= BASELINE_PROMPTS:
                continue
            known = self.prompts.setdefault(prompt, PromptReplies())
            known.vectors += new.vectors
            known.answers += new.answers
            known.lengths = (known.lengths + new.lengths)[-LENGTHS:]
            known.failures = (known.failures + new.failures)[-OUTCOMES:]
            known.last_check = self.checks
            self.scores += new.scores
            self.first_scores += new.scores
        del self.scores[:-BASELINE_VECTORS], self.first_scores[REMEMBERED_VECTORS:]
        self._trim(BASELINE_VECTORS)

    def shrink(self) -> None:
        """To be remembered. Fewer vectors lie farther apart, as they did at first."""
        self._trim(REMEMBERED_VECTORS)
        self.scores = list(self.first_scores)

    def _trim(self, vectors: int) -> None:
        share = vectors // max(len(self.prompts), 1)
        for known in self.prompts.values():
            del known.vectors[: -min(share, REMEMBERED_VECTORS)], known.answers[:-BASELINE_CHECKS]
            while sum(map(len, known.answers)) > share * ANSWERS_PER_VECTOR:
                del known.answers[0]


def by_prompt(replies: Sequence[ProbeReply]) -> dict[str, PromptReplies]:
    """Under short hashes of the prompts. A failed call leaves nothing."""
    groups: dict[str, PromptReplies] = defaultdict(PromptReplies)
    for reply in replies:
        prompt = f"{zlib.crc32(reply.prompt.encode(errors='surrogatepass')):08x}"
        if reply.input_tokens:  # some gateways write 0 for unknown
            groups[prompt].lengths.append(reply.input_tokens)
        if reply.passed is not None:  # its wording is free to vary
            groups[prompt].failures.append(int(not reply.passed))
            continue
        if vector := pack(reply.logprobs):
            groups[prompt].vectors.append(vector)
        if reply.answer is not None:
            groups[prompt].answers = groups[prompt].answers or [[]]
            groups[prompt].answers[0].append(code(reply.answer.strip()))
    return dict(groups)


def sample_of(label: str, replies: Sequence[ProbeReply], known: Container[str]) -> Sample:
    """Of too many prompts the same ones are chosen each time, and known ones first."""
    groups = by_prompt(replies)
    chosen = sorted(groups, key=lambda prompt: (prompt not in known, prompt))[:CHECK_PROMPTS]
    for prompt in chosen:
        group = groups[prompt]
        group.vectors = spread(group.vectors, min(CHECK_VECTORS // len(chosen), VECTOR_REPEATS))
        most = min(CHECK_ANSWERS // len(chosen), ANSWER_REPEATS)
        group.answers = [spread(answers, most) for answers in group.answers]
        group.lengths, group.failures = spread(group.lengths, 2), spread(group.failures, 2)
    return Sample(label=label, prompts={prompt: groups[prompt] for prompt in chosen})


def spread(items: list[Item], most: int) -> list[Item]:
    """Evenly, because a log may have been sorted."""
    if len(items) <= most:
        return items
    return [items[(2 * index + 1) * len(items) // (2 * most)] for index in range(most)]
