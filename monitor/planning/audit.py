"""Finding, with no call to an endpoint, cases that cannot fail or pass, and unsent fields."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from copy import deepcopy
from itertools import islice
from typing import NamedTuple, Self

from monitor.cases.evalset import EvalSet
from monitor.cases.own_answers import failing_own_answers, warning_about
from monitor.config.endpoint import EndpointConfig
from monitor.config.templates import name_key
from monitor.domain.case import Case
from monitor.domain.grade import POOR_SCORE
from monitor.domain.record import Record
from monitor.domain.reply import Reply
from monitor.endpoints.application.templates import Templates
from monitor.formats import count, shorten
from monitor.graders.base import Grader
from monitor.graders.code import Code
from monitor.graders.custom import Custom
from monitor.graders.grading import finish
from monitor.graders.remote import Remote
from monitor.graders.structured import Json
from monitor.graders.text import Regex
from monitor.waiting import in_own_thread

# A case must pass both. They share no word, so neither is its right answer by chance.
UNRELATED = ("Lanterns swayed above the quiet harbour.", "My uncle repairs old bicycles.")
# Prose would fail as a syntax error, before tests that check nothing could pass it.
UNRELATED_CODE = ("```python\ndef sway_lanterns():\n    return None\n```",)

SLOW_CASES = 100
CUSTOM_CASES = 20  # fewer, since a user's function may call a service
SLOW_SECONDS = 10
NAMED = 5  # in a warning; the JSON has them all


class Audit(Record):
    tried: int
    judged: int  # not tried, since a judge or an embedding has the last word
    skipped: int  # left out of the sample for slow graders
    pass_empty: list[str]  # case ids, which are shown for blind cases too
    pass_unrelated: list[str]
    fail_own_answer: list[str]
    own_answer_warning: str | None
    unused_fields: dict[str, int]  # the number of cases that have each

    def sent_to(self, endpoint: EndpointConfig) -> Self:
        """Without the fields that an application's templates send, whole or as in {{user.name}}."""
        paths = Templates(endpoint).case_fields if endpoint.is_application else []
        unused = {
            name: cases
            for name, cases in self.unused_fields.items()
            if not any(f"{name_key(path)}.".startswith(f"{name_key(name)}.") for path in paths)
        }
        return self.model_copy(update={"unused_fields": unused})

    @property
    def warnings(self) -> list[str]:
        if self.pass_empty == self.pass_unrelated:
            passing = {"both an empty and an unrelated": self.pass_empty}
        else:
            passing = {"an empty": self.pass_empty, "an unrelated": self.pass_unrelated}
        among = count(self.tried + self.judged, "case")
        if self.skipped:
            among = count(self.tried, "sampled case")
        found = [
            f"{reply} reply passes {len(ids):,} of {among}"
            f" ({_listed(ids)}); check the grader and the expected answer"
            for reply, ids in passing.items()
            if ids
        ]
        if self.own_answer_warning:
            found.append(self.own_answer_warning)
        if self.unused_fields:
            fields = ", ".join(
                f"'{shorten(name, 40)}' ({count(cases, 'case')})"
                for name, cases in self.unused_fields.items()
            )
            found.append(
                f"fields that are never sent: {fields}; "
                "use them in a `prompt` template if the model needs them"
            )
        return found

    @property
    def sampling(self) -> str | None:
        if not self.skipped:
            return None
        return (
            f"An empty and an unrelated reply were tried on a sample of {self.tried:,} of "
            f"{count(self.tried + self.skipped, 'case')}, since some graders are slow or custom."
        )


class Passed(NamedTuple):
    empty: bool
    unrelated: bool


def audit(evalset: EvalSet) -> Audit:
    """Quick graders see every case. Slow ones see a sample of the cases that those leave open."""
    for grader in evalset.one_of_each_grader:
        grader.check_installed()
        grader.prepare()
    trial, judged = Trial(), 0
    passed: dict[str, Passed] = {}
    undecided = []
    for case in evalset.cases:
        graders = evalset.graders[case.hash]
        if any(isinstance(one, Remote) for one in graders):
            judged += 1
            continue
        quick = [one for one in graders if not _is_slow(one)]
        outcome = trial.run(case, quick, _unrelated(graders))
        if any(outcome) and len(quick) < len(graders):
            undecided.append(case)
        else:
            passed[case.id] = outcome
    if undecided:
        with redirect_stdout(sys.stderr):  # a custom grader's prints must not spoil the JSON
            passed |= asyncio.run(_try_slow(evalset, undecided))
    in_order = [(case.id, passed[case.id]) for case in evalset.cases if case.id in passed]
    failing = failing_own_answers(evalset, SLOW_SECONDS, with_slow=True)
    return Audit(
        tried=len(passed),
        judged=judged,
        skipped=len(evalset.cases) - judged - len(passed),
        pass_empty=[name for name, outcome in in_order if outcome.empty],
        pass_unrelated=[name for name, outcome in in_order if outcome.unrelated],
        fail_own_answer=[one.case.id for one in failing],
        own_answer_warning=warning_about(failing) if failing else None,
        unused_fields=dict(evalset.unused_fields),
    )


class Trial:
    def __init__(self) -> None:
        self.asked_a_model = False  # as a custom grader's grade has said
        self._stalled: set[str] = set()  # patterns, which would time out again for each case

    def run(self, case: Case, graders: Sequence[Grader], unrelated: Sequence[str]) -> Passed:
        return Passed(
            all(self._passes(one, case, "") for one in graders),
            all(self._passes(one, case, text) for one in graders for text in unrelated),
        )

    def _passes(self, grader: Grader, case: Case, text: str) -> bool:
        if grader.field or self.asked_a_model:  # a missing field never passes
            return False
        pattern = grader.pattern if isinstance(grader, Regex) else None
        if pattern in self._stalled:
            return False
        try:
            grade = finish(grader, grader.grade(case, Reply(text=text)))
        except (Exception, SystemExit):  # in a run this is `ungraded`, which is no pass
            return False
        if pattern and grade.correct is None:
            self._stalled.add(pattern)
        self.asked_a_model = bool(grade.judge_model or grade.judge_cost_usd)
        if grade.correct is not None:
            return grade.correct
        return isinstance(grade.score, int | float) and POOR_SCORE <= grade.score <= 1


async def _try_slow(evalset: EvalSet, cases: list[Case]) -> dict[str, Passed]:
    """The order of hashes gives a fair sample that is the same each time."""

    def is_custom(case: Case) -> bool:
        return any(isinstance(one, Custom) for one in evalset.graders[case.hash])

    cases = sorted(cases, key=lambda case: case.hash)
    built_in = islice((case for case in cases if not is_custom(case)), SLOW_CASES)
    trial, passed = Trial(), {}
    with suppress(TimeoutError):
        async with asyncio.timeout(SLOW_SECONDS):
            for case in (*built_in, *islice(filter(is_custom, cases), CUSTOM_CASES)):
                graders = sorted(evalset.graders[case.hash], key=_is_slow)
                own = deepcopy(case)  # a custom grader may change what it is given
                outcome = await in_own_thread(trial.run, own, graders, _unrelated(graders))
                if trial.asked_a_model:
                    break
                passed[case.id] = outcome
    return passed


def _is_slow(grader: Grader) -> bool:
    """Patterns and JSON are slow only on long replies."""
    return grader.slow and not isinstance(grader, Regex | Json)


def _unrelated(graders: Sequence[Grader]) -> Sequence[str]:
    return UNRELATED_CODE if any(isinstance(one, Code) for one in graders) else UNRELATED


def _listed(ids: list[str]) -> str:
    more = f" and {len(ids) - NAMED:,} more" if len(ids) > NAMED else ""
    return ", ".join(shorten(name, 40) for name in ids[:NAMED]) + more
