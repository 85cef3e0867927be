"""Finding, with no call to an endpoint, the cases whose own expected answer fails their graders."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor.cases.evalset import EvalSet
from monitor.domain.case import Case
from monitor.domain.reply import Reply, ToolCall
from monitor.domain.values import as_text, is_empty
from monitor.formats import count, shorten
from monitor.graders.base import Grader, as_flag, listed
from monitor.graders.choice import Choice
from monitor.graders.code import Code
from monitor.graders.custom import Custom
from monitor.graders.grading import finish
from monitor.graders.grounding import Abstention, Citations
from monitor.graders.math import Math
from monitor.graders.number import Number
from monitor.graders.overlap import Recall
from monitor.graders.refusal import Refusal
from monitor.graders.remote import Remote
from monitor.graders.structured import Json, Table
from monitor.graders.text import Contains, Exact, Regex
from monitor.graders.tools import ToolCalls

START_SECONDS = 1.0  # before a run, which must not wait for a large set
# To these the expected answer is only a part of a right reply.
OF_A_PART = Contains | Number | Choice | Math | Recall | Citations


class Failing(NamedTuple):
    case: Case
    reason: str


def failing_own_answers(evalset: EvalSet, seconds: float, *, with_slow: bool) -> list[Failing]:
    """Among the cases that there is time for. The slow grader is `math`, with its own process."""
    deadline, found = time.monotonic() + seconds, []
    for case in evalset.cases:
        if time.monotonic() > deadline:
            break
        graders = evalset.graders[case.hash]
        graders = [one for one in graders if with_slow or not isinstance(one, Math)]
        if reason := next(_failures(case, graders), None):
            found.append(Failing(case, reason))
    return found


def warning_about(failing: Sequence[Failing]) -> str:
    names = listed([shorten(one.case.id, 40) for one in failing])
    warning = f"the expected answer fails its own grader in {count(len(failing), 'case')} ({names})"
    for case, reason in failing:
        if not case.blind:  # a reason quotes the answer
            return f"{warning}, so a right reply would too; in '{shorten(case.id, 40)}': {reason}"
    return f"{warning}, so a right reply would too"


def _failures(case: Case, graders: Sequence[Grader]) -> Iterator[str]:
    for source in graders:
        if not (answers := _answers(source, case, graders)):
            continue
        for grader in graders:
            if _can_judge(grader, source):
                reasons = [_failure(grader, case, answer) for answer in answers]
                if all(reasons):  # of several accepted answers, one that passes is enough
                    yield reasons[0] or ""


def _can_judge(grader: Grader, source: Grader) -> bool:
    """Whether the answer that `source` expects must pass this grader too."""
    if isinstance(grader, Remote | Custom | Code) or grader.field:
        return False
    if grader is source:
        return not isinstance(grader, Exact)  # a text equals itself
    if isinstance(source, ToolCalls) or isinstance(grader, ToolCalls):
        return False  # a reply may have both text and calls
    if isinstance(source, OF_A_PART):  # the rest of the reply may give what another asks for
        return isinstance(source, Contains) and isinstance(grader, Contains) and grader.negate
    return True


def _answers(grader: Grader, case: Case, graders: Sequence[Grader]) -> list[Reply]:
    """The replies that the grader's expected value stands for.

    A pattern or a flag is none, nor is a judge's reference, which a right reply need not repeat.
    """
    wanted = grader.wanted(case)
    if is_empty(wanted) or grader.field or isinstance(grader, Remote | Custom | Code):
        return []
    if isinstance(grader, Regex | Refusal | Abstention):
        # These leave the case's answer unread, so it is a whole reply unless another reads it.
        is_flag = as_flag(wanted, True) == as_flag(wanted, False)
        is_pattern = isinstance(grader, Regex) and not grader.pattern
        is_read = any(
            one.expected is None and not isinstance(one, Regex | Refusal | Abstention)
            for one in graders
        )
        if is_flag or is_pattern or is_read:
            return []
    elif grader.negate:
        return []
    if isinstance(grader, ToolCalls):
        calls = grader.calls(case)
        if any(call.arguments is None for call in calls):
            return []
        return [Reply(tool_calls=tuple(ToolCall(name, as_text(given)) for name, given in calls))]
    if isinstance(grader, Json):
        return [Reply(text=as_text(wanted))]
    if isinstance(grader, Table | Citations | Recall):  # its value is not written as a reply is
        return [Reply(text=wanted)] if isinstance(grader, Table) and isinstance(wanted, str) else []
    if isinstance(grader, Contains) and grader.all:
        return [Reply(text="\n".join(grader.alternatives(case)))]
    if isinstance(grader, Math):
        return [Reply(text=rf"\boxed{{{text.strip('$')}}}") for text in grader.alternatives(case)]
    if isinstance(grader, Number) and not isinstance(wanted, str):
        return []  # a reply would write it in the grader's locale
    return [Reply(text=text) for text in grader.references(case)]


def _failure(grader: Grader, case: Case, answer: Reply) -> str | None:
    try:
        grade = finish(grader, grader.grade(case, answer))
    except Exception as error:  # in a run, every such reply would be `ungraded`
        return shorten(f"the grader failed: {type(error).__name__}: {error}", 200)
    return grade.reason if grade.correct is False or not grade.is_given else None
