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
    seed: int = 0


class EvalSetSpec(Section):
    description: str = ""
    cases: str | None = None
    encoding: str | None = None  # of the cases file; UTF-8 if not given
    columns: list[str] | None = None  # of a table that has no header row
    generate: Generate | None = None
    prompt: str | None = None
    system: str | None = None
    fields: dict[Role, str] = Field(default_factory=dict)
    answer_format: AnswerFormat | None = None  # of multiple choice; told from the file if not given
    grader: Any = None
    blind: float = Field(0, ge=0, le=1)
    chunk_budget: int = Field(8000, ge=1)  # characters
    tool_results: dict[str, Any] = Field(default_factory=dict)
    max_steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    pin: str | None = None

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
