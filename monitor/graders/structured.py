"""Graders for JSON and CSV tables."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, ClassVar

from pydantic import Field

from monitor.domain.case import Case
from monitor.domain.grade import Grade
from monitor.domain.reply import Reply
from monitor.domain.values import as_text, is_empty
from monitor.graders.base import Grader, Scorer, listed, quoted
from monitor.graders.json_values import (
    FENCE,
    check_schema,
    difference,
    find_json,
    parse_json,
    right_fields,
    schema_violation,
)
from monitor.graders.text import tidy

Cells = tuple[str | Decimal, ...]


class Json(Scorer):
    """Passes a reply that holds JSON with the expected values, and fits the schema."""

    revision: ClassVar[int] = 2
    needs_expected: ClassVar[bool] = False
    literal: ClassVar[bool] = True
    slow: ClassVar[bool] = True
    how_to_score: ClassVar[str] = "; add `partial: true` for a score"

    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    """A JSON schema, in place of the case's `response_schema`. No `$ref` is fetched."""

    strict: bool = False
    """Whether the reply must be nothing but the JSON, without even a code fence."""

    extra_keys: bool = False
    """Whether keys that the answer lacks are allowed."""

    ignore_case: bool = False
    """Whether letter case is ignored."""

    partial: bool = False
    """Gives a score instead: the share of the expected fields that are right."""

    @property
    def gives_score(self) -> bool:
        return self.partial

    def check(self, case: Case) -> None:
        if schema := self.json_schema or case.response_schema:
            check_schema(schema)
        wanted = self.wanted(case)
        if isinstance(wanted, str) and wanted.lstrip().startswith(("{", "[")):
            try:
                parse_json(wanted)
            except ValueError as error:
                raise ValueError(f"cannot read the expected answer as JSON: {error}") from None
        if self.partial and not (
            isinstance(fields := self._expected(case), dict | list) and fields
        ):
            raise ValueError("needs an object or a list as the expected answer, for `partial`")

    def grade(self, case: Case, reply: Reply) -> Grade:
        try:
            value = parse_json(reply.text) if self.strict else find_json(reply.text)
        except ValueError as error:
            reason = f"not valid JSON: {error}"
            return Grade(None, reason, score=0.0) if self.partial else Grade(False, reason)
        schema, wanted = self.json_schema or case.response_schema, self.wanted(case)
        if not schema and is_empty(wanted) and _is_only_a_mark(value, reply.text):
            return Grade(False, f"holds no JSON but {as_text(value)} in a sentence")
        problem = schema_violation(schema, value) if schema else None
        if self.partial:
            return self._score(self._expected(case), value, problem)
        if not problem and not is_empty(wanted):
            problem = difference(
                self._expected(case),
                value,
                extra_keys=self.extra_keys,
                ignore_case=self.ignore_case,
            )
        return Grade(False, problem) if problem else Grade(True, "the JSON is as asked")

    def _expected(self, case: Case) -> Any:
        wanted = self.wanted(case)
        if isinstance(wanted, str):
            with suppress(ValueError):  # a table holds JSON as text
                return parse_json(wanted)
        return wanted

    def _score(self, wanted: Any, value: Any, violation: str | None) -> Grade:
        """A broken schema leaves the score alone, or one missing field would cost them all."""
        marks, problems = right_fields(wanted, value, ignore_case=self.ignore_case)
        reason = f"{round(sum(marks), 2):g} of {len(marks)} fields are right"
        if violation:
            problems.insert(0, violation)
        if problems:
            reason += f": {listed(problems, '; ')}"
        fails = violation is not None and self.threshold is not None
        return Grade(False if fails else None, reason, score=sum(marks) / len(marks))


def _is_only_a_mark(value: Any, text: str) -> bool:
    """A citation such as [1], or a checkbox, is JSON only by accident."""
    if not re.fullmatch(r"\[\d*\]", mark := as_text(value)):
        return False
    return all(
        "".join(part.split()) != mark
        for part in (_last_block(text), text.rpartition("</think>")[2])
    )


def _last_block(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return str((FENCE.findall(text) or [text])[-1])


class Table(Grader):
    """Passes a reply that is a CSV table with the expected rows. The answer is CSV text, a list of
    rows with the header first, or a list of objects.
    """

    revision: ClassVar[int] = 2
    literal: ClassVar[bool] = True

    ordered: bool = True
    """Whether the rows must come in order."""

    ignore_case: bool = False
    """Whether letter case is ignored."""

    def check(self, case: Case) -> None:
        super().check(case)
        try:
            self._rows(self.wanted(case))
        except ValueError as error:
            raise ValueError(f"cannot use the expected table: {error}") from None

    def grade(self, case: Case, reply: Reply) -> Grade:
        header, *wanted = self._rows(self.wanted(case))
        try:
            given_header, *given = self._rows(_last_block(reply.text))
        except ValueError as error:
            return Grade(False, f"not a well-formed CSV table: {error}")
        if _names(given_header) != _names(header):
            return Grade(False, f"expected the header {_line(header)}, got {_line(given_header)}")
        if len(given) != len(wanted):
            return Grade(False, f"expected {len(wanted)} rows, got {len(given)}")
        if missing := Counter(wanted) - Counter(given):
            return Grade(False, f"missing the row {_line(next(iter(missing)))}")
        if self.ordered and given != wanted:
            return Grade(False, "the rows are in the wrong order")
        return Grade(True, "the table is as asked")

    def _rows(self, table: Any) -> list[Cells]:
        if isinstance(table, str):
            try:
                lines = io.StringIO(table.removeprefix("\ufeff").strip())
                table = [
                    row for row in csv.reader(lines, strict=True, skipinitialspace=True) if row
                ]
            except csv.Error as error:
                raise ValueError(str(error)) from None
        if not table or not isinstance(table, list):
            raise ValueError("it has no rows")
        if all(isinstance(row, dict) for row in table):
            names = list(dict.fromkeys(name for row in table for name in row))
            table = [names, *([row.get(name) for name in names] for row in table)]
        for number, row in enumerate(table, 1):
            if not isinstance(row, list) or len(row) != len(table[0]):
                raise ValueError(f"row {number} does not have as many cells as the header")
        return [tuple(map(self._cell, row)) for row in table]

    def _cell(self, value: Any) -> str | Decimal:
        text = tidy(as_text(value), self.ignore_case)
        with suppress(InvalidOperation):
            is_code = re.match(r"[-+]?0\d|.*_", text)  # 007 is not 7, nor 1_2 12
            if (number := Decimal(text)).is_finite() and not is_code:
                return number
        return text


def _names(header: Cells) -> list[str]:
    return [str(cell).casefold() for cell in header]


def _line(cells: Cells) -> str:
    return quoted(",".join(map(str, cells)))
