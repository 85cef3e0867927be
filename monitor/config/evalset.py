"""The keys of an `evalset.yaml`, which a monitor may also hold inline."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from monitor.config.section import Section
from monitor.errors import InputError
from monitor.files import codec_name

Role = Literal[
    "id",
    "input",
    "expected",
    "category",
    "grader",
    "system",
    "tools",
    "response_schema",
    "chunks",
    "images",
    "tool_results",
    "max_steps",
    "choices",
]
AnswerFormat = Literal["letter", "index", "index_from_1", "text"]
MOST_STEPS = 100  # each is a paid call, and longer than the one before


class Generate(Section):
    name: str
    """The built-in set whose generator to use."""

    seed: int = 0
    """Another number gives other cases."""


class EvalSetSpec(Section):
    """These keys may also stand in an `evalset.yaml`, whose folder `evalset` names."""

    description: str = ""
    """What the set is for."""

    cases: str | None = None
    """The file of cases."""

    encoding: str | None = None
    """That file's encoding, such as `cp1250` or `shift_jis`. Without it, the file is UTF-8."""

    columns: list[str] | None = None
    """The names for a table with no header row, such as `[question, answer]`."""

    generate: Generate | None = None
    """Generated cases, in place of a file."""

    prompt: str | None = None
    """A template for the user's message, such as `Answer briefly. {{question}}`."""

    system: str | None = None
    """A template for the system message."""

    fields: dict[Role, str] = Field(default_factory=dict)
    """Other names for a case's fields, such as `{expected: Best Answer}`."""

    answer_format: AnswerFormat | None = None
    """How multiple-choice answers are written. Without it, that is told from the file."""

    grader: Any = None
    """A grader's name, `{type: NAME, ...options}`, or a list that must all pass. Without it, the
    grader is `exact`, or what the shape of the cases calls for, as `choice` for multiple choice.
    """

    blind: float = Field(0, ge=0, le=1)
    """The share of cases that are blind."""

    chunk_budget: int = Field(8000, ge=1)
    """The most characters of a case's chunks to put in a prompt."""

    tool_results: dict[str, Any] = Field(default_factory=dict)
    """What calls to tools get back, in every case. A case's own come first, tool by tool."""

    max_steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    """The most requests in a tool loop, unless the case has its own number. Without it, 8."""

    pin: str | None = None
    """The pin that the set must have."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            return codec_name(name) if name else None
        except InputError as error:
            raise ValueError(error.cause) from None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.cases is None) == (self.generate is None):
            raise ValueError("needs `cases`, the path of a file, or else `generate`")
        return self
