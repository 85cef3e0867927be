"""JUnit XML, as pytest, Surefire, Jest and others write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade
from monitor.domain.hashes import digest
from monitor.domain.reply import Reply
from monitor.errors import InputError
from monitor.transfer import cells
from monitor.transfer.readers.failed_calls import is_failed_call
from monitor.transfer.readers.report import (
    NoRunError,
    Report,
    Reported,
    Subject,
    amount,
    failed_reply,
    model_name,
    name_of,
    result_of,
    score_of,
    time_of,
    tokens,
)
from monitor.transfer.readers.settings import steady
from monitor.transfer.readers.xml_stream import Element, elements

# In pytest's traceback. Any other message of an exception could hold a secret.
RAISED = re.compile(r"^E +(\w+Error(?:: No module named '[\w.]+')?)", re.M)
SETUP = digest("junit")  # the file says nothing of prompts or settings
# The tries of one test lie close together, though parallel workers put other tests between them.
MAX_HELD = 16 * 2**20
RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun")
POSITION = re.compile(r"(?<=[A-Za-z_])\d{1,6}(?=[\]-])")  # as in test_capital[case0]


class PromptfooJUnitError(NoRunError):
    """No fault if promptfoo's JSON lies beside it."""


def read_junit(path: Path, report: Report) -> Iterator[Reported]:
    subjects: dict[object, Subject] = {}
    for tries in _tests(path, report):
        properties = _properties(tries[-1])
        own = _subject(tries[-1], properties)
        subject = subjects.setdefault((own.suite, own.model), own)
        try:
            yield _reported(tries, properties, subject)
        except InputError as error:
            raise InputError(error.cause, line=tries[-1].line) from None


def _subject(test: Element, properties: dict[str, str]) -> Subject:
    suite = name_of(test.root.get("name") or test.parent.get("name")) or "junit"
    return Subject(suite, SETUP, model_name(properties.get("model")))


def _tests(path: Path, report: Report) -> Iterator[list[Element]]:
    """The elements of each test. pytest writes one for each rerun, and for a failed teardown."""
    held: dict[tuple[str, str], list[Element]] = {}
    held_size = 0
    for element in elements(path, whole="testcase"):
        if (element.root.tag, element.root.get("name")) == ("testsuites", "promptfoo"):
            raise PromptfooJUnitError(
                "promptfoo's JUnit XML hides cached replies and numbers its tests; "
                "run promptfoo with `-o out.json`"
            )
        if element.tag == "testcase":
            _check_test(element)
            is_teardown = _is_only_teardown(element)
            key = element.get("classname"), element.get("name")
            if not (is_teardown and key in held):  # which has the test's properties again
                report.spend(_cost(_properties(element)))
            if not _is_pytest(element):
                yield [element]
                continue
            held.setdefault(key, []).append(element)
            held_size += element.size
            while held_size > MAX_HELD:
                yield from _apart(tries := held.pop(next(iter(held))), may_be_reruns=True)
                held_size -= sum(one.size for one in tries)
        elif element.tag in ("testsuite", "testsuites"):
            # pytest does not count reruns among its tests.
            is_counted = tokens(element.get("tests")) == element.held["testcase"]
            for tries in held.values():
                yield from _apart(tries, may_be_reruns=not is_counted or element.held["error"] > 0)
            held, held_size = {}, 0
            _check_counts(element)
            if started := time_of(element.get("timestamp")):
                ended = started + timedelta(seconds=_seconds(element) or 0)
                report.time = max(ended, report.time or ended)


def _apart(same: list[Element], *, may_be_reruns: bool) -> Iterator[list[Element]]:
    """A test that ran twice has two results. A try that was rerun looks just like a pass."""
    runs: list[list[Element]] = []
    for one in same:
        if runs and _is_only_teardown(one) and runs[-1][-1].all("failure"):
            runs[-1].append(one)
        else:
            runs.append([one])
    if may_be_reruns and not any(one.all("failure", "skipped") for one, *_ in runs[:-1]):
        yield same
    else:
        yield from runs


def _is_pytest(element: Element) -> bool:
    names = element.get("name"), element.parent.get("name")
    return element.root.get("name") == "pytest tests" or "pytest" in names


def _check_test(test: Element) -> None:
    if not test.get("name"):
        cause = "a test has no name, as when pytest is interrupted; run the tests to their end"
        raise NoRunError(cause, line=test.line)
    for error in test.all("error"):
        if error.get("message") in ("collection failure", "internal error"):
            cause = f"not every test was run: {error.get('message')} in '{test.get('name')}'"
            raised = [f" ({one})" for one in RAISED.findall(error.text)[-1:]]
            raise NoRunError("".join([cause, *raised]), line=test.line)


def _check_counts(suite: Element) -> None:
    tests, failures, errors, skipped = (
        tokens(suite.get(name)) or 0 for name in ("tests", "failures", "errors", "skipped")
    )
    listed, problems = suite.held["testcase"], suite.held["failure"] + suite.held["error"]
    if suite.root.get("name") == "pytest tests":  # its `tests` has subtests, which it does not list
        is_short = failures + errors > problems or skipped > suite.held["skipped"]
    else:  # a failed teardown may count as a test, and a skipped test may not be listed
        unlisted = max(skipped - suite.held["skipped"], 0) + (tokens(suite.get("disabled")) or 0)
        is_short = tests > listed + unlisted + (suite.held["error"] if _is_pytest(suite) else 0)
    if is_short or (tests > skipped and not listed):
        cause = (
            f"the suite counts {tests:,} tests, {failures + errors:,} of them failed, but lists "
            f"{listed:,} and {problems:,}, so the file is not whole"
        )
        raise InputError(cause, line=suite.line)


def _reported(tries: list[Element], properties: dict[str, str], subject: Subject) -> Reported:
    # A failed teardown comes after the test's own outcome, which stands.
    test = tries[-1]
    if len(tries) > 1 and tries[-2].all("failure") and _is_only_teardown(test):
        test = tries[-2]
    group, name = test.get("classname"), test.get("name")
    case = Case(
        id=name_of(f"{group}::{name}" if group else name) or "",
        hash=digest(["junit", group, *_known_by(name, properties.get("input"))]),
        category=name_of(properties.get("category")),
    )
    failure = next(iter(test.all("failure") or test.all("error")), None)
    skip = next(iter(test.all("skipped")), None)
    if failure and _is_only_teardown(test):
        failure = None
    if failure and _is_an_error(failure):
        reply = failed_reply(_message(failure))
    elif not failure and (skip or test.get("status") in ("notrun", "disabled", "skipped")):
        reason = _message(skip) if skip else "skipped"
        reply = Reply(status="unsupported", error=reason, error_summary="skipped")
    else:
        reply = _reply(test, properties)
    # The hash may not cover the question, so it is stored with each result.
    if question := properties.get("input"):
        reply = replace(reply, transcript=({"role": "user", "content": question},))
    reply.attempts = tries.index(test) + 1 + len(test.all(*RERUNS))
    reason = _message(failure) if failure else ""
    grade = CaseGrade(not failure, reason, scores=_scores(properties, case.id))
    result = result_of(case, reply, grade)
    if "output" not in properties:
        result.output = result.reply_scan = None
    place = digest([test.parent.get("name"), test.get("file")])
    return Reported(
        subject,
        result,
        distinctions=(place, digest(question), digest(name)),
        group=name_of(group),
        details=[test.get("time")],
    )


def _known_by(name: str, question: str | None) -> list[str]:
    """pytest numbers the parameters that it cannot show, so the question stands for the number.

    Other tests keep their name, which holds even if they fail before they record a question.
    """
    function, bracket, parameters = name.partition("[")
    if question and POSITION.search(parameters):
        return [function + bracket + POSITION.sub("", parameters), steady(question)]
    return [name]


def _reply(test: Element, properties: dict[str, str]) -> Reply:
    seconds, latency = _seconds(test), amount(properties.get("latency_ms"))
    return Reply(
        text=properties.get("output", ""),
        latency_ms=latency if latency is not None or seconds is None else seconds * 1000,
        input_tokens=tokens(properties.get("input_tokens")),
        output_tokens=tokens(properties.get("output_tokens", properties.get("tokens"))),
        cost_usd=_cost(properties),
        served_model=model_name(properties.get("model")),
    )


def _is_only_teardown(test: Element) -> bool:
    messages = [one.get("message") for one in test.all("error", "failure")]
    return bool(messages) and all(one.startswith("failed on teardown") for one in messages)


def _is_an_error(problem: Element) -> bool:
    """A test that could not start, or whose call failed, gave no answer."""
    return problem.tag == "error" or is_failed_call(
        problem.get("type"), problem.get("message"), problem.text
    )


def _message(problem: Element) -> str:
    return problem.get("message") or problem.text.strip() or problem.get("type") or problem.tag


def _properties(test: Element) -> dict[str, str]:
    """A suite's properties hold for each of its tests."""
    found = {}
    for one in (*test.parent.all("property"), *test.all("property")):
        value = one.get("value") or one.text
        if value != "None":  # what pytest makes of an unknown value
            found[one.get("name")] = value
    return found


def _scores(properties: dict[str, str], case: str) -> dict[str, float]:
    found = {}
    for key, text in properties.items():
        if key == "score" or key.startswith("score."):
            name = name_of(key.removeprefix("score.")) or "score"
            word = text.strip().lower()
            if word not in cells.UNKNOWN:
                try:
                    found[name] = score_of(float(cells.TRUTHS.get(word, word)))
                except ValueError:
                    raise InputError(f"the score '{name}' of '{case}' is no number") from None
    return found


def _cost(properties: dict[str, str]) -> float | None:
    return amount(properties.get("cost_usd", properties.get("cost")))


def _seconds(element: Element) -> float | None:
    """Surefire has written 1,234.5, and some tools follow the locale and write 0,5."""
    text = element.get("time")
    return amount(text.replace(",", "" if "." in text else "."))
