"""The grade that Inspect's scorers gave a sample.

A value's type decides how it is read, never its size or the other samples, so that a scorer is
read alike in every run.
"""

import math
from contextlib import suppress
from typing import Any

from monitor.domain.grade import CaseGrade
from monitor.domain.values import as_text
from monitor.transfer.readers.report import name_of, score_of

LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
FAILED_SCORER = ("grader_failed", "scoring_failed")


def grade_of(given: dict[str, Any], scorers: list[dict[str, Any]]) -> CaseGrade:
    """The first verdict passes or fails the sample. A number, or a dict's entry, is a score."""
    has_several = max(len(scorers), len(given)) > 1
    gives_part = any((one.get("options") or {}).get("partial_credit") for one in scorers)
    places = {one.get("name"): at for at, one in reversed(list(enumerate(scorers)))}
    deciding = {one.get("name") for one in scorers if "accuracy" in as_text(one.get("metrics"))}
    passes: list[bool] = []
    scores, reasons = {}, []
    for scorer in sorted(given, key=lambda name: places.get(name, len(scorers))):
        score = given[scorer]
        value, explanation = score.get("value"), as_text(score.get("explanation"))
        prefix = f"{scorer}." if has_several else ""
        if isinstance(value, list):
            value = {f"{'' if prefix else scorer + '.'}{at}": one for at, one in enumerate(value)}
        if isinstance(value, dict):
            named = {prefix + key: _number(one) for key, one in value.items()}
        elif _number(value) is None or score.get("reason") in FAILED_SCORER:
            found = f"gave '{name_of(value)}'" if value is not None else "gave no score"
            reasons.append(f"{scorer} {found}. {explanation}".strip())
            is_label = isinstance(value, str) and score.get("reason") not in FAILED_SCORER
            # A scorer that reports accuracy means its text as a verdict, which cannot be read.
            if passes or (is_label and scorer not in deciding):
                continue
            return CaseGrade(None, reasons[-1])  # or a later scorer might decide in its place
        elif (verdict := _verdict(value)) is not None:
            passes.append(verdict == 1)
            # Alone and without partial credit, its score would only repeat accuracy.
            named = {scorer: verdict} if has_several or gives_part else {}
        else:
            named = {scorer: _number(value)}
        for key, number in named.items():
            if number is not None:
                scores[name_of(key) or "score"] = score_of(number)
        reasons.append(f"{scorer}: {as_text(value)}. {explanation}".strip())
    reason = "\n".join(reasons) or "no scorer gave a score"
    return CaseGrade(passes[0] if passes else None, reason, scores=scores)


def _verdict(value: Any) -> float | None:
    if isinstance(value, str):
        return LETTERS.get(value, WORDS.get(value.lower()))
    return float(value) if isinstance(value, bool) else None


def _number(value: Any) -> float | None:
    if (verdict := _verdict(value)) is not None:
        return verdict
    with suppress(TypeError, ValueError):
        if not math.isnan(number := float(value)):
            return number
    return None
