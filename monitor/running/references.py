"""A monitor's own replies, as the expected answers of its cases."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from monitor.asking.evaluation import Evaluation, Question
from monitor.asking.metered import Endpoints
from monitor.asking.plan import Plan
from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.hashes import digest
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.domain.values import is_empty
from monitor.endpoints.redaction import MASK
from monitor.store import results, runs
from monitor.store.database import Connection, Database
from monitor.store.migrate import open_database

BLIND = "it is blind; --reveal writes it"
UNFIT = {
    "error": "the call failed",
    "unsupported": "the endpoint does not support the request",
    "truncated": "the reply was cut off",
    "refused": "the model refused",
}


@dataclass
class Recording:
    run: str | None = None  # whose replies were taken
    asked: int = 0  # cases that were asked for this recording
    problem: str | None = None  # why the asking stopped early
    cases: list[Case] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by case id
    graded_wrong: list[str] = field(default_factory=list)


def record(plan: Plan, *, fresh: bool, reveal: bool) -> Recording:
    """From the latest run. A case with no answer at all is asked now, as all are if `fresh`."""
    cases = [case for case in plan.evalset.cases if reveal or not case.blind]
    recording, replies = Recording(), dict[str, list[Result]]()
    with closing(open_database(plan.config.settings.database, "write")) as database:
        if not fresh:
            with database.read() as connection:
                recording.run, replies = _latest(connection, plan, cases)
        new = [one for one in cases if one.id not in replies and (fresh or is_empty(one.expected))]
        if new:
            answered, recording.problem = asyncio.run(_ask(database, plan, new))
            replies |= {result.case: [result] for result in answered}
            recording.asked = sum(bool(result.attempts) for result in answered)
    for case in plan.evalset.cases:
        own = replies.get(case.id, [])
        # Of a case's repeats, one that is fit, and that passed if any did.
        best = min(own, key=lambda one: (bool(_flaw(one)), one.is_poor), default=None)
        if not reveal and (case.blind or any(one.blind for one in own)):
            recording.skipped[case.id] = BLIND
        elif best is None:
            recording.skipped[case.id] = "the latest run did not ask it; --fresh asks now"
        elif flaw := _flaw(best):
            recording.skipped[case.id] = flaw
        else:
            recording.cases.append(replace(case, expected=best.output))
            if best.correct is False:
                recording.graded_wrong.append(case.id)
    return recording


def _flaw(result: Result) -> str | None:
    if result.reply_status in UNFIT:
        return UNFIT[result.reply_status]
    if result.status == "refused":
        return UNFIT["refused"]
    if result.output is None:
        return "the reply's text is not stored; --fresh asks now"
    if result.tool_calls:
        return "the reply is a tool call"
    if is_empty(result.output):
        return "the reply is empty"
    return "a secret was masked in the reply" if MASK in result.output else None


def _latest(
    connection: Connection, plan: Plan, cases: Sequence[Case]
) -> tuple[str | None, dict[str, list[Result]]]:
    """By case id. Matched by prompt, since a new grader or answer gives a case another hash."""
    latest = runs.page(connection, Run, runs.RunFilter(plan.name).recorded(), 1)
    prompts = {case.id: digest(without_attachments(case.messages)) for case in cases}
    found: dict[str, list[Result]] = {}
    for result in results.of_run(connection, latest[0].id) if latest else ():
        if prompts.get(result.case) == digest(without_attachments(result.messages or ())):
            found.setdefault(result.case, []).append(result)
    return latest[0].id if found else None, found


async def _ask(
    database: Database, plan: Plan, cases: Sequence[Case]
) -> tuple[list[Result], str | None]:
    """Within the endpoint's budget. No run is stored, since nothing is graded."""
    endpoints, answered = Endpoints(database), list[Result]()

    async def keep(result: Result) -> None:
        answered.append(result)

    used = {name: await endpoints.get(plan.config, name) for name in plan.endpoints}
    evaluation = Evaluation(plan, used, asyncio.Event())
    try:
        await evaluation.ask_all([Question(at, case, 0) for at, case in enumerate(cases)], keep)
    finally:
        await endpoints.close()
        await endpoints.save_spending()
    return answered, evaluation.problem
