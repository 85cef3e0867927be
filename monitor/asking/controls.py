"""Giving a judge replies that must fail, since one that passes everything can see no drop."""

import asyncio
from collections.abc import Sequence
from itertools import cycle
from typing import Literal, NamedTuple

from monitor.asking.evaluation import Evaluation
from monitor.asking.plan import Plan
from monitor.domain.case import Case
from monitor.domain.grade import CaseGrade, is_poor
from monitor.domain.record import Record
from monitor.domain.reply import Reply
from monitor.domain.result import HELD_BACK
from monitor.graders.judge import Judge

Finding = Literal["works", "lenient_rubric", "passes_everything", "unknown"]

BAD_REPLIES = (
    "Florp wug snee blicket, dax the quonzle of zib zib trandle.",
    "The lighthouse was repainted last spring, and my aunt has taken up beekeeping.",
    "the the the the the the the the the the the the",
)
# Nonsense rightly meets a rubric such as "names no competitor". Then these tell the rubric from
# the judge. Each is a question, a rubric, a reply that meets it and one that breaks it.
PLAIN_TASKS = (
    ("What is 2 + 2?", "The reply says that the sum is four.", "It is four.", "It is nineteen."),
    ("Greet me in French.", "The reply is in French.", "Bonjour, madame.", "Buy more gravel."),
)


class JudgeCheck(Record):
    endpoint: str
    finding: Finding
    controls: int  # replies that it was given
    cost_usd: float | None
    problem: str | None  # why the finding is unknown


class Control(NamedTuple):
    judge: Judge
    case: Case
    reply: Reply


async def judges_that_pass_everything(plan: Plan, evaluation: Evaluation) -> list[str] | None:
    """Return their endpoints, or None if none was found and some judge could not be checked."""
    checks = await check_judges(plan, evaluation)
    found = [one.endpoint for one in checks if one.finding == "passes_everything"]
    if not found and any(one.finding == "unknown" for one in checks):
        return None
    return found


async def check_judges(plan: Plan, evaluation: Evaluation) -> list[JudgeCheck]:
    """The calls count against budgets, and the caller saves the spending."""
    return [await _check(evaluation, own) for own in controls_of(plan).values()]


def controls_of(plan: Plan) -> dict[str, list[Control]]:
    """Return the bad replies to the set's own cases, for each endpoint that judges."""
    judged: dict[str, list[tuple[Judge, Case]]] = {}
    for case in sorted(plan.evalset.cases, key=lambda case: (case.blind, case.hash)):
        for grader in plan.evalset.graders[case.hash]:
            if isinstance(grader, Judge):
                judged.setdefault(grader.endpoint, []).append((grader, case))
    controls = {}
    for endpoint, pairs in sorted(judged.items()):
        # A negated grader fails whatever its judge passes, which would hide the fault.
        alike = [(judge, case) for judge, case in pairs if not judge.negate] or pairs
        controls[endpoint] = [
            # The text stands for the field, and half of a scale passes whatever the threshold.
            Control(judge.model_copy(update={"field": None, "threshold": None}), case, Reply(text))
            for text, (judge, case) in zip(BAD_REPLIES, cycle(alike))
        ]
    return controls


async def _check(evaluation: Evaluation, controls: list[Control]) -> JudgeCheck:
    judge = controls[0].judge
    grades = await _grade(evaluation, controls)
    finding: Finding = "works"
    if all(map(_passes, grades)):
        plain = _plain_controls(judge)
        controls, grades = controls + plain, grades + await _grade(evaluation, plain)
        finding = "passes_everything" if all(map(_passes, grades)) else "lenient_rubric"
    problem = None
    causes = [
        HELD_BACK if control.case.blind else evaluation.problem or grade.reason
        for control, grade in zip(controls, grades, strict=True)
        if not grade.is_given
    ]
    if causes and all(_passes(grade) for grade in grades if grade.is_given):
        finding, problem = "unknown", causes[0]
    costs = [grade.judge_cost_usd for grade in grades if grade.judge_cost_usd is not None]
    return JudgeCheck(
        endpoint=judge.endpoint,
        finding=finding,
        controls=len(controls),
        cost_usd=sum(costs) if costs else None,
        problem=problem,
    )


def _plain_controls(judge: Judge) -> list[Control]:
    controls = []
    for question, rubric, good, bad in PLAIN_TASKS:
        case = Case("control", ({"role": "user", "content": question},))
        own = judge.model_copy(update={"rubric": rubric, "expected": good})
        controls.append(Control(own, case, Reply(good if judge.negate else bad)))
    return controls


async def _grade(evaluation: Evaluation, controls: Sequence[Control]) -> list[CaseGrade]:
    grades = (
        evaluation.grading_for(case, reply).grade([judge], case, reply)
        for judge, case, reply in controls
    )
    return await asyncio.gather(*grades)


def _passes(grade: CaseGrade) -> bool:
    return grade.is_given and not is_poor(grade.correct, grade.scores)
