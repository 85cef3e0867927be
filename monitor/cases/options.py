"""Finding a multiple-choice question's options, in the shapes that published sets have."""

import ast
import re
from dataclasses import dataclass, replace
from string import ascii_uppercase as LETTERS
from typing import Any

from monitor.cases.fields import Fields
from monitor.domain.hashes import digest
from monitor.domain.values import as_text, is_empty, structure_in
from monitor.errors import InputError

LISTS = ("choices", "options", "answer_choices", "endings")
SCORED = ("mc1_targets", "mc2_targets", "target_scores")  # TruthfulQA, BIG-bench
COLUMN = re.compile(r"((?:choice|option|ending|answer|sol)_?|op)(\d\d?|[a-z])|()([a-z])")
DISTRACTOR = re.compile(r"(?:incorrect_answer|distractor)_?\d")  # GPQA, SciQ
LABEL = re.compile(r"\(?([A-Za-z]) ?[).:：]\s*(.+)", re.S)


@dataclass(frozen=True, slots=True)
class Options:
    texts: tuple[str, ...]
    keys: tuple[str, ...]  # of the fields that held them
    labels: tuple[str, ...] = ()  # the file's own names for them, as in ARC
    correct: tuple[int, ...] = ()  # where the shape itself marks the right ones
    in_columns: bool = False
    from_one: bool = False  # the columns are numbered from 1, so the answers may be
    quoted: bool = False  # listed as strings, in a format that also has numbers
    stem: str | None = None  # the question, where it stood in one object with them

    def lettered(self) -> str:
        return "\n".join(f"{LETTERS[at]}. {text}" for at, text in enumerate(self.texts))

    def stand_in(self, prompt: str) -> bool:
        """Whether the prompt lists them already, each after its letter."""
        return all(text in prompt for text in self.texts) and all(
            re.search(rf"(?<![^\W_])(?i:{letter}|{at + 1})\W{{1,6}}{re.escape(text)}", prompt)
            for at, (letter, text) in enumerate(zip(LETTERS, self.texts, strict=False))
        )


def find_options(fields: Fields) -> Options | None:
    if fields.is_chosen("choices"):
        keys = fields.candidates("choices")
        found = _listed(fields.get("choices"), keys[0]) if keys else None
        if keys and not found:
            raise InputError(f"'{fields.names[keys[0]]}' should be a list of options")
        return found
    keys_free = fields.without_role()
    free = {key: value for key, value in fields.values.items() if key in keys_free}
    lists = [one for key in LISTS if key in free and (one := _listed(free[key], key))]
    if len(lists) > 1:
        first, second = (fields.names[one.keys[0]] for one in lists[:2])
        raise InputError(
            f"both '{first}' and '{second}' could be the options; "
            f"choose one with `fields: {{choices: {first}}}`"
        )
    if lists:
        return lists[0]
    match fields.values.get("question"):
        case {"stem": str(stem), "choices": given} if nested := _listed(given, "question"):
            return replace(nested, stem=stem)
    if not fields.candidates("expected") and (marked := _marked(free)):
        return marked
    return _in_columns(free, fields)


def _listed(given: Any, key: str) -> Options | None:
    match given := _structure(given):
        case {"text": list(texts), "label": list(labels)} if len(texts) == len(labels):
            return _options(texts, (key,), labels)
        case {"choices": list(texts), "labels": list(scores)} if len(texts) == len(scores):
            return _scored(list(zip(texts, scores, strict=True)), (key,))
        case dict() if given and "".join(sorted(given)).upper() == LETTERS[: len(given)]:
            return _options([given[label] for label in sorted(given)], (key,))
        case dict() if key in SCORED:
            return _scored(list(given.items()), (key,))
        case [_, *_] if all(isinstance(one, dict) and "text" in one for one in given):
            labels = [one["label"] for one in given if "label" in one]
            texts = [one["text"] for one in given]
            return _options(texts, (key,), labels if len(labels) == len(texts) else None)
        case [_, *_] if not any(isinstance(one, dict | list) for one in given):
            return _options(given, (key,))
    return None


def _structure(given: Any) -> Any:
    """pandas writes a list into a cell as Python spells it."""
    given = structure_in(given)
    if isinstance(given, str) and given.startswith(("['", '["', "{'")) and len(given) < 100_000:
        try:
            return structure_in(as_text(ast.literal_eval(given)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return given
    return given


def _marked(free: dict[str, Any]) -> Options | None:
    if scored := [key for key in SCORED if key in free]:
        found = _listed(free[scored[0]], scored[0])
        return replace(found, keys=tuple(scored)) if found else None
    wrong = [key for key in free if DISTRACTOR.fullmatch(key) and not is_empty(free[key])]
    if not wrong or is_empty(free.get("correct_answer")):
        return None
    scores = [(free["correct_answer"], 1), *((free[key], 0) for key in wrong)]
    return _scored(scores, ("correct_answer", *wrong))


def _scored(scores: list[tuple[Any, Any]], keys: tuple[str, ...]) -> Options:
    """These sets list the right option first, so a fixed shuffle keeps "A" from always passing."""
    if not all(isinstance(score, int | float) for _, score in scores):
        raise InputError(f"'{keys[0]}' should give each option a number, 1 for the right one")
    pairs = [(as_text(text).strip(), score) for text, score in scores if not is_empty(text)]
    seed = digest(sorted(pairs))
    pairs.sort(key=lambda pair: digest([seed, pair[0]]))
    best = max((score for _, score in pairs), default=0)
    correct = tuple(at for at, (_, score) in enumerate(pairs) if score == best > 0)
    return Options(tuple(text for text, _ in pairs), keys, correct=correct)


def _in_columns(free: dict[str, Any], fields: Fields) -> Options | None:
    families: dict[str, dict[str, str]] = {}
    for key in free:
        if match := COLUMN.fullmatch(key):
            families.setdefault(match[1] or "", {})[match[2] or match[4]] = key
    for prefix, family in families.items():
        for order in (LETTERS.lower(), [*map(str, range(27))], [*map(str, range(1, 28))]):
            size = next((at for at, mark in enumerate(order) if mark not in family), len(order))
            keys = tuple(family[mark] for mark in order[:size])
            # A lone `a` and `b` are more often a sum's terms.
            if size > 2 or (size == 2 and (prefix or fields.names["a"].isupper())):
                found = _options([free[key] for key in keys], keys)
                if found.texts:
                    return replace(found, in_columns=True, from_one=order[0] == "1")
    return None


def _options(given: list[Any], keys: tuple[str, ...], labels: list[Any] | None = None) -> Options:
    texts = [as_text(one).strip() for one in given]
    while texts and not texts[-1]:  # a table has as many columns as its longest question
        texts.pop()
    marked = [match for text in texts if (match := LABEL.fullmatch(text))]
    if "".join(match[1] for match in marked).upper() == LETTERS[: len(texts)]:
        texts = [match[2] for match in marked]
    names = tuple(as_text(label).strip() for label in (labels or ())[: len(texts)])
    return Options(tuple(texts), keys, names, quoted=all(isinstance(one, str) for one in given))
