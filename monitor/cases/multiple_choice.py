"""A multiple-choice record as a case: lettered options, and its answer as a letter."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from string import ascii_uppercase as LETTERS
from typing import Any

from monitor.cases.fields import Fields, folded
from monitor.cases.options import LABEL, LISTS, Options, find_options
from monitor.cases.prompts import variables_in
from monitor.cases.truths import is_truth
from monitor.config.evalset import AnswerFormat, EvalSetSpec
from monitor.domain.values import RawCase, as_text, is_empty, structure_in
from monitor.errors import InputError
from monitor.formats import shorten
from monitor.graders.registry import BuiltGrader

Readings = dict[AnswerFormat, tuple[int, ...]]  # the options that an answer names, if read so

ANSWERS = (
    *("answerkey", "answer_key", "answer_index", "answer_idx", "correct_answer"),
    *("correct_option", "correct", "gold", "label", "cop"),
)
QUESTIONS = ("question_stem", "ctx", "query", "goal", "sentence", "problem")
LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?\(?([a-z])[).]?", re.I)
NUMBER = re.compile(r"([0-9]{1,2})(?:\.0)?")  # pandas writes 1.0 in a column with gaps
BY_LETTER = "Answer with the letter of the correct option."
BY_TEXT = "Answer with the text of the correct option."


class MultipleChoice:
    def __init__(self, spec: EvalSetSpec, records: Sequence[RawCase]) -> None:
        self._spec, self._records = spec, records
        self._variables = variables_in(spec)

    def translate(self, fields: Fields, checks: Sequence[BuiltGrader]) -> tuple[Fields, str | None]:
        """The fields, and the text to put after the question. Other records are left as is."""
        has_grader = self._spec.grader is not None or fields.get("grader") is not None
        by_letter = not has_grader or any(check.spec["type"] == "choice" for check in checks)
        if (options := self._options(fields)) is None:
            if by_letter:
                self._refuse_unread(fields)
            return fields, None
        case = self._with_usual_names(fields, options)
        answer = case.get("expected")
        readings = self._readings(answer, options)
        is_shown = options.stand_in(self._shown(case))
        is_index = bool({"index", "index_from_1"} & readings.keys())
        if is_shown and case is fields and not (is_index and by_letter):
            return fields, None
        if not readings and not options.correct:
            is_doubtful = (not by_letter and answer is not None) or (
                options.in_columns and not (has_grader and by_letter)
            )
            if (is_shown or is_doubtful) and not self._by_record:
                return fields, None  # fields that only have the names of options
            if answer is not None:
                raise self._no_such_option(answer, options)
        _check_options(options)
        if self._spec.prompt is None and not case.candidates("input"):
            raise case.missing("input")
        places = options.correct
        if readings:
            form = self._form(answer, options, readings)
            places, by_letter = readings[form], by_letter or form != "text"
        roles: dict[str, Any] = {"choices": list(options.texts)}
        if places and (by_letter or options.correct):
            letters = [LETTERS[place] for place in places]
            roles["expected"], by_letter = letters[0] if len(letters) == 1 else letters, True
        if not has_grader:
            roles["grader"] = "choice"
        case = case.with_roles([] if options.stem else options.keys, **roles)
        if is_shown:
            return case, None
        if self._spec.prompt is not None:  # it has its own instructions
            return case, options.lettered()
        return case, f"{options.lettered()}\n\n{BY_LETTER if by_letter else BY_TEXT}"

    def _options(self, fields: Fields) -> Options | None:
        """A template that uses the field lays the options out itself."""
        if not fields.is_chosen("choices") and self._variables.intersection(LISTS):
            return None
        options = find_options(fields)
        if options and not options.stem and self._variables.intersection(options.keys):
            return None
        return options

    def _shown(self, fields: Fields) -> str:
        keys = [*fields.candidates("input"), *fields.candidates("system"), *self._variables]
        values = (as_text(fields.values.get(key)).replace("\\n", "\n") for key in keys)
        return "\n".join([self._spec.prompt or "", self._spec.system or "", *values])

    def _refuse_unread(self, fields: Fields) -> None:
        if fields.is_chosen("choices") or self._variables.intersection(LISTS):
            return
        for key in fields.without_role().intersection(LISTS):
            text = structure_in(fields.values[key])
            if not isinstance(text, str) or is_empty(text) or text in self._shown(fields):
                continue
            answer = as_text(fields.get("expected")).strip()
            if LETTER.fullmatch(answer) or text.startswith(("[", "{")):
                raise InputError(
                    f"'{fields.names[key]}' is not a list; write it as one, such as "
                    f'["red", "blue"], or put {{{{{key}}}}} in the `prompt`'
                )

    def _with_usual_names(self, fields: Fields, options: Options) -> Fields:
        """Names such as `label` say too little to be trusted unless there are options."""
        if options.stem:
            fields = fields.with_roles(input=options.stem)
        for role, names in (("expected", ANSWERS), ("input", QUESTIONS)):
            if fields.candidates(role) or fields.is_chosen(role):
                continue
            free = fields.without_role() - {*options.keys}
            keys = [key for key in names if key in free and not is_empty(fields.values[key])]
            if role == "expected" and not options.correct:
                keys += [key for key in fields.values if key in free and is_truth(key)]
            fields = fields.choosing(role, keys[0]) if keys else fields
        return fields

    def _readings(self, answer: Any, options: Options) -> Readings:
        """A list of answers means any of them."""
        parsed = structure_in(answer)
        each = [_readings(answer, options, self._spec.answer_format)]
        if not each[0] and isinstance(parsed, list) and parsed:
            each = [_readings(one, options, self._spec.answer_format) for one in parsed]
        return {
            form: tuple(dict.fromkeys(place for one in each for place in one[form]))
            for form in each[0]
            if all(form in one for one in each)
        }

    @cached_property
    def _by_record(self) -> list[set[AnswerFormat]]:
        """For each answer in the file that names an option, the formats in which it does."""
        found = []
        for record in self._records:
            with suppress(InputError):  # it is raised, with its line, in the record's own turn
                fields = Fields(record.values, self._spec.fields)
                if options := self._options(fields):
                    answer = self._with_usual_names(fields, options).get("expected")
                    found.append(set(self._readings(answer, options)))
        return list(filter(None, found))

    @cached_property
    def _shared_forms(self) -> set[AnswerFormat]:
        return set.intersection(*self._by_record) if self._by_record else set()

    def _form(self, answer: Any, options: Options, readings: Readings) -> AnswerFormat:
        """An answer that can be read two ways is read as the file's other answers must be."""
        forms = [form for form in readings if form in self._shared_forms] or list(readings)
        if len({readings[form] for form in forms}) == 1:
            return forms[0]
        if forms == ["index", "text"] and type(answer) is int and options.quoted:
            return "index"  # JSON tells the number 2 from the option "2", as MMLU relies on
        meanings = " or ".join(f"{LETTERS[readings[one][0]]} (as {one})" for one in forms)
        raise InputError(
            f"the answer '{shorten(as_text(answer), 40)}' is ambiguous: it could be option "
            f"{meanings}; set `answer_format` to {' or '.join(forms)}"
        )

    def _no_such_option(self, answer: Any, options: Options) -> InputError:
        size, form = len(options.texts), self._spec.answer_format
        advice = (
            f"`answer_format` is {form}"
            if form
            else f"write a letter, an index from 0 to {size - 1} or an option's text, or set "
            "`answer_format: index_from_1`. If these are not options, set `fields: {choices: none}`"
        )
        text = shorten(as_text(answer), 40)
        return InputError(f"the answer '{text}' is none of the {size} options; {advice}")


def _check_options(options: Options) -> None:
    if not 2 <= len(options.texts) <= len(LETTERS):
        raise InputError(
            f"a question needs 2 to {len(LETTERS)} options, and '{options.keys[0]}' gives "
            f"{len(options.texts)}; if these are not options, set `fields: {{choices: none}}`"
        )
    if "" in options.texts:
        raise InputError(f"option {LETTERS[options.texts.index('')]} is empty")


def _readings(answer: Any, options: Options, only: AnswerFormat | None) -> Readings:
    text, texts = as_text(answer).strip(), options.texts[: len(LETTERS)]
    if not text:
        return {}
    if text in options.labels[: len(LETTERS)] and only in (None, "letter"):
        return {"letter": (options.labels.index(text),)}
    places: dict[AnswerFormat, list[int]] = {}
    if letter := LETTER.fullmatch(text):
        places["letter"] = [LETTERS.find(letter[1].upper())]
    elif both := LABEL.fullmatch(text):  # "B) Paris"
        place = LETTERS.index(both[1].upper())
        places["letter"] = [place] if both[2] in texts[place : place + 1] else []
    elif number := NUMBER.fullmatch(text):
        places["index"] = [int(number[1])]
        if options.from_one or only == "index_from_1":
            places["index_from_1"] = [int(number[1]) - 1]
    places["text"] = [at for at, one in enumerate(texts) if one == text] or [
        at for at, one in enumerate(texts) if folded(one) == folded(text)
    ]
    return {
        form: tuple(found)
        for form, found in places.items()
        if found and 0 <= found[0] < len(texts) and only in (None, form)
    }
