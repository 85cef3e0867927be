"""One result in promptfoo's output."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade
from monitor.domain.hashes import digest
from monitor.domain.reply import Reply, ReplyStatus
from monitor.domain.values import as_text, structure_in, texts_in
from monitor.errors import InputError
from monitor.transfer.readers.json_stream import Shape, keys
from monitor.transfer.readers.report import (
    Reported,
    Subject,
    amount,
    cached_reply,
    failed_reply,
    id_from,
    model_name,
    name_of,
    result_of,
    score_of,
    tokens,
)
from monitor.transfer.readers.settings import settings_of

Json = dict[str, Any]

PROVIDER = keys("id", "label")  # never its config, which may hold keys
ROW: Mapping[str, Shape] = {
    **keys("id", "success", "error", "failureReason", "namedScores", "latencyMs", "cost", "vars"),
    **keys("testIdx", "promptIdx"),
    "provider": PROVIDER,
    "prompt": keys("raw", "label"),
    "response": {
        **keys("output", "error", "cached", "tokenUsage", "finishReason", "isRefusal"),
        "metadata": keys("model"),
    },
    "testCase": {
        **keys("description", "vars", "assert", "threshold", "options", "metadata"),
        "provider": PROVIDER,
    },
    "gradingResult": {
        "reason": True,
        "componentResults": {
            **keys("pass", "score", "reason"),
            "metadata": keys("graderError"),
            "tokensUsed": keys("total"),
            "assertion": {**keys("type", "metric", "weight"), "provider": PROVIDER},
        },
    },
}
ERROR = 2  # a failureReason
STATUSES: dict[str | None, ReplyStatus] = {"length": "truncated", "content_filter": "refused"}
# Only some of the graders that call a model mark their own failure.
FAILED_GRADER = re.compile(
    r"API (call )?error|Could not perform remote grading|Error parsing output|Rate limit exceeded"
    r"|No (output|embedding)$|Embedding not found|Unknown error fetching|[\w ]*API key is not set"
)
# An assertion's code that no reply could pass, as against code that a bad reply made throw.
# Not an error of syntax, which may be in a reply that the assertion compiles.
BROKEN_CODE = re.compile(
    r"Python code execution failed: .*\b(ModuleNotFound|Import|Name)Error: "
    r"|Custom function threw error: (\w+ is not defined|Cannot find (module|package))"
)
RAN_THE_REPLY = re.compile(r'File "<(string|unknown)>"|eval at <anonymous>')  # in a traceback
FAILED_TRANSFORM = re.compile(r"(Error: )?Transform (failed|function did not return a value)")
ADDED_VARS = re.compile(r"__.*|_conversation|sessionIds?")  # by promptfoo, and new in each run
# A var whose value the output does not show. What a script makes may be new in each run.
HIDDEN_VAR = re.compile(r"\[REDACTED\]|file://(?!.*\.(py|[cm]?[jt]s)(:\w+)?$).*")
TEMPLATE_TAG = re.compile(r"\{[{%][^{}]*+\}\}?")


def reported_row(row: Json, subject: Subject, template: str) -> Reported:
    test, response = row.get("testCase") or {}, row.get("response") or {}
    case = _case(row, test, template)
    error = as_text(row.get("error"))
    has_output = response.get("output") is not None
    # Old versions have no failureReason.
    has_failed = row.get("failureReason") == ERROR or (
        error and not has_output and not row.get("gradingResult")
    )
    grade = CaseGrade(None, error)
    if response.get("cached"):
        reply = cached_reply("run promptfoo with --no-cache")
    elif not response and FAILED_TRANSFORM.match(error):  # promptfoo has dropped the reply
        reply = Reply(served_model=_served(row))
        grade = CaseGrade(None, error.partition("\n    at ")[0])
    elif response.get("error") or (has_failed and not has_output):
        reply = failed_reply(as_text(response.get("error")) or error)
    else:
        reply = _reply(row, response)
        if not has_failed:
            grade = _grade(row, test, case)
    result = result_of(case, reply, grade)
    if not response:
        result.output = result.reply_scan = None
    options = settings_of(test.get("options") or {})
    return Reported(
        subject,
        result,
        case,
        order=(tokens(row.get("testIdx")) or 0,),
        distinctions=(
            digest([test.get("description"), options]),
            _id_of(test.get("provider")) or "",
        ),
        details=[row.get("id")],
    )


def cost_of(row: Json) -> float | None:
    """promptfoo writes 0 for a model whose price it does not know."""
    is_cached = (row.get("response") or {}).get("cached")
    return None if is_cached else amount(row.get("cost")) or None


def _case(row: Json, test: Json, template: str) -> Case:
    given = test.get("vars") or row.get("vars") or {}
    own = {name: value for name, value in sorted(given.items()) if not ADDED_VARS.fullmatch(name)}
    assertions = test.get("assert") or []
    checks = sorted(map(_check, assertions))
    prompt = as_text((row.get("prompt") or {}).get("raw"))
    hidden = _filled_in(template, prompt) if any(map(HIDDEN_VAR.fullmatch, texts_in(own))) else None
    case_hash = digest(["promptfoo", own, hidden, checks, test.get("threshold")])
    words = ", ".join(as_text(value) for value in own.values())
    return Case(
        id=name_of(test.get("description")) or id_from(words, case_hash),
        hash=case_hash,
        messages=_messages(prompt),
        expected="\n".join(_expectations(assertions)) or None,
        category=name_of((test.get("metadata") or {}).get("category")),
    )


def _filled_in(template: str, prompt: str) -> str:
    """The prompt without its template's words, so that rewording those keeps the case."""
    kept, start = [], 0
    for words in TEMPLATE_TAG.split(template)[:100]:
        if (at := prompt.find(words.strip(), start)) >= 0:
            kept.append(prompt[start:at])
            start = at + len(words.strip())
    return "".join("".join([*kept, prompt[start:]]).split())


def _check(assertion: Json) -> str:
    """What an assertion asks, whoever judges it and whatever its score is called."""
    rest = {key: one for key, one in assertion.items() if key not in ("metric", "value", "assert")}
    inner = sorted(map(_check, assertion.get("assert") or ()))
    return digest([assertion.get("value"), inner, settings_of(rest)])


def _expectations(assertions: list[Json]) -> Iterator[str]:
    for one in assertions:
        yield f"{one.get('type')}: {as_text(one.get('value', one.get('threshold')))}".rstrip(": ")
        yield from _expectations(one.get("assert") or [])


def _messages(prompt: str) -> tuple[Json, ...]:
    """A chat prompt is JSON."""
    turns = structure_in(prompt) if len(prompt) < 2**20 else prompt
    if isinstance(turns, list) and all(isinstance(one, dict) and "role" in one for one in turns):
        return tuple({"role": as_text(one["role"]), "content": _content(one)} for one in turns)
    return ({"role": "user", "content": prompt},)


def _content(turn: Json) -> str:
    if not isinstance(content := turn.get("content"), list):
        return as_text(content)
    parts = (part if isinstance(part, dict) else {"text": part} for part in content)
    return "\n".join(as_text(part.get("text", f"[{part.get('type')}]")) for part in parts)


def _reply(row: Json, response: Json) -> Reply:
    usage = response.get("tokenUsage") or {}
    details = usage.get("completionDetails") or {}
    finish = name_of(response.get("finishReason"))
    return Reply(
        text=as_text(response.get("output")),
        status="refused" if response.get("isRefusal") else STATUSES.get(finish, "ok"),
        finish_reason=finish,
        latency_ms=amount(row.get("latencyMs")),
        input_tokens=tokens(usage.get("prompt")),
        cached_tokens=tokens(details.get("cacheReadInputTokens")),
        cache_write_tokens=tokens(details.get("cacheCreationInputTokens")),
        output_tokens=tokens(usage.get("completion")),
        reasoning_tokens=tokens(details.get("reasoning")),
        cost_usd=cost_of(row),
        served_model=_served(row),
    )


def _served(row: Json) -> str | None:
    """A row names its column's provider even if the test has one of its own."""
    said = ((row.get("response") or {}).get("metadata") or {}).get("model")
    return _id_of(said or (row.get("testCase") or {}).get("provider") or row.get("provider"))


def _id_of(provider: Any) -> str | None:
    return model_name(provider.get("id") if isinstance(provider, dict) else provider)


def _grade(row: Json, test: Json, case: Case) -> CaseGrade:
    grading = row.get("gradingResult") or {}
    if grading.get("reason") == "No assertions":  # which promptfoo counts as a pass
        return CaseGrade(None, "the test has no assertions")
    judges, components = [], grading.get("componentResults") or []
    for part in components:
        reason = as_text(part.get("reason"))
        is_marked = (part.get("metadata") or {}).get("graderError")
        is_broken = FAILED_GRADER.match(reason) or (
            BROKEN_CODE.match(reason[:10_000]) and not RAN_THE_REPLY.search(reason)
        )
        if is_marked or (is_broken and not part.get("pass")):
            return CaseGrade(None, reason)
        if (part.get("tokensUsed") or {}).get("total"):
            own = (part.get("assertion") or {}).get("provider")
            judges.append(_id_of(own or (test.get("options") or {}).get("provider")))
    if not isinstance(passed := row.get("success"), bool):
        raise InputError(f"`success` of '{case.id}' should be true or false")
    scores = {}
    for key, value in (row.get("namedScores") or {}).items():
        if value is not None:  # as JavaScript writes NaN
            scores[name_of(key) or "score"] = score_of(_averaged(key, value, components))
    judge_model = min(filter(None, judges), default=None)
    reason = as_text(grading.get("reason") or row.get("error"))
    return CaseGrade(passed, reason, judge_model, scores=scores)


def _averaged(metric: str, value: float, components: list[Json]) -> float:
    """Older versions sum a metric that assertions share. Newer ones give this weighted mean."""
    own = [one for one in components if (one.get("assertion") or {}).get("metric") == metric]
    if len(own) <= 1:
        return value
    scores = [float(one.get("score") or 0) for one in own]
    weights = [float(one["assertion"].get("weight", 1)) for one in own]
    weighted = sum(score * weight for score, weight in zip(scores, weights, strict=True))
    if not (math.isclose(value, sum(scores)) or math.isclose(value, weighted)):
        return value
    return weighted / sum(weights) if sum(weights) else sum(scores) / len(own)
