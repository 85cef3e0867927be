"""One case in one run: the reply that was paid for, and the grade that it has now."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from pydantic import computed_field

from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade, is_poor
from monitor.domain.record import Internal
from monitor.domain.reply import Reply, ReplyStatus, ToolCall

Status = Literal["ok", "truncated", "refused", "error", "ungraded", "unsupported"]

# What a Result and a Reply have under the same name.
FROM_THE_REPLY = (
    *("latency_ms", "ttft_ms", "first_answer_ms", "tokens_per_second", "attempts"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
    *("cost_usd", "price", "finish_reason", "request_id", "served_model", "fingerprint"),
    *("upstream", "reply_id", "fallbacks", "refusal", "error", "error_summary", "document"),
)
# What the endpoint said: masked, held back for a blind case, and dropped by retention.
REPLY_TEXT = ("output", "reasoning", "refusal", "tool_calls", "transcript", "document")
MAX_DOCUMENT = 200_000  # characters of JSON
MAX_DEPTH = 100  # pydantic cannot write much deeper values
NOT_STORED = "[not stored: too large]"
HELD_BACK = "[held back: a blind case]"


# Not a pydantic model, since a run holds thousands and those take ten times the memory.
@dataclass(slots=True)
class Result:
    case: str  # its id
    case_hash: str  # of the case that the grade is for; the id if an import gave no hash
    asked_hash: Internal[str]  # of the case as it was when asked, by which the reply is stored
    repeat: int
    position: Internal[int]  # of the case in its set
    category: str | None
    blind: bool
    reply_status: Internal[ReplyStatus]
    status: Status
    correct: bool | None  # None if it has only scores, or no grade
    scores: dict[str, float] = field(default_factory=dict)  # by name
    grader_revision: int = 1
    judge_model: str | None = None
    judge_cost_usd: float | None = None

    latency_ms: float | None = None
    ttft_ms: float | None = None
    first_answer_ms: float | None = None
    tokens_per_second: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    price: Internal[dict[str, float] | None] = None
    attempts: int | None = None
    finish_reason: str | None = None
    request_id: str | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    weights: str | None = None
    upstream: str | None = None
    fallbacks: int | None = None
    reply_id: Internal[str | None] = None
    reply_scan: Internal[int | None] = None  # see domain.defects; None if it was never scanned

    # Text, which queries read only when it is wanted:
    error: Internal[str | None] = None
    grade_reason: Internal[str | None] = None
    output: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, str]] | None = None
    messages: list[dict[str, Any]] | None = None
    expected: Any = None
    error_summary: Internal[str | None] = None
    transcript: list[dict[str, Any]] | None = None  # the turns before the output, as in Reply
    document: Any = None  # an application's whole reply

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str | None:
        return "; ".join(filter(None, (self.error, self.grade_reason))) or None

    @classmethod
    def of(cls, case: Case, position: int, repeat: int, reply: Reply, weights: str | None) -> Self:
        """Not yet graded."""
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
        return cls(
            case=case.id,
            case_hash=case.hash,
            asked_hash=case.hash,
            repeat=repeat,
            position=position,
            category=case.category,
            blind=case.blind,
            reply_status=reply.status,
            status=reply.status,
            correct=None,
            weights=None if reply.status == "error" else weights,
            output=None if reply.status in ("error", "unsupported") else reply.text,
            reasoning=reply.reasoning or None,
            tool_calls=calls or None,
            transcript=list(reply.transcript) or None,
            **{name: getattr(reply, name) for name in FROM_THE_REPLY},
        )

    @property
    def reply(self) -> Reply:
        """As a grader saw it, from a result that was read with its text."""
        return Reply(
            text=self.output or "",
            reasoning=self.reasoning or "",
            tool_calls=tuple(ToolCall(**call) for call in self.tool_calls or ()),
            transcript=tuple(self.transcript or ()),
            status=self.reply_status,
            **{name: getattr(self, name) for name in FROM_THE_REPLY},
        )

    @property
    def is_graded(self) -> bool:
        return self.correct is not None or bool(self.scores)

    @property
    def is_poor(self) -> bool:
        return is_poor(self.correct, self.scores)

    @property
    def worst_first(self) -> tuple[bool, float]:
        """A key to sort by: errors and failures, and then the lowest scores."""
        is_fine = self.is_graded and self.correct is not False
        return is_fine, min(self.scores.values(), default=0)

    def set_grade(self, grade: CaseGrade, is_refusal: Callable[[], bool]) -> None:
        self.correct, self.scores = grade.correct, grade.scores
        self.grade_reason = grade.reason or None
        self.judge_model, self.judge_cost_usd = grade.judge_model, grade.judge_cost_usd
        self.status = self.reply_status
        if not grade.is_given:
            self.status = "ungraded"
        elif self.status == "ok" and self.is_poor and is_refusal():
            self.status = "refused"

    def mask(self, masked: Callable[[str], str]) -> None:
        """Make the reply fit to store, once it has been graded: no secrets, no huge document."""
        if self.document is not None and not _is_storable(self.document):
            self.document = NOT_STORED
        elif self.document is not None and self.output and masked(self.output) != self.output:
            # A stream's document has only a piece of the secret, which masking would not know.
            is_whole = json.dumps(self.output)[1:-1] in json.dumps(self.document)
            self.document = self.document if is_whole else None
        for name in REPLY_TEXT:
            if value := getattr(self, name):
                setattr(self, name, _masked(value, masked, keys=name == "document"))

    def as_shown(self, *, reveal: bool = False) -> Self:
        """Without a blind case's text. A grader's reason, and even an error, may quote it."""
        if reveal or not self.blind:
            return self
        return replace(
            self,
            error=self.error_summary,
            grade_reason=None,
            messages=None,
            expected=None,
            **dict.fromkeys(REPLY_TEXT),  # type: ignore[arg-type]
        )


def _is_storable(document: Any) -> bool:
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH):
        contents = (one.values() if isinstance(one, dict) else one for one in level)
        level = [item for own in contents for item in own if isinstance(item, dict | list)]
        if not level:
            return len(json.dumps(document, ensure_ascii=False)) <= MAX_DOCUMENT
    return False


def _masked(value: Any, masked: Callable[[str], str], *, keys: bool) -> Any:
    """Only an application chooses its own keys, and may write a secret of digits as a number."""
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, list):
        return [_masked(item, masked, keys=keys) for item in value]
    if isinstance(value, dict):
        return {
            masked(key) if keys else key: _masked(item, masked, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, int) and (text := masked(str(value))) != str(value):
        return text
    return value
