"""Asking an endpoint each case and grading the reply, until done or there is no point."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from monitor.asking.budget import OverBudgetError
from monitor.asking.failures import OF_A_RUN, FailureStreak
from monitor.asking.metered import MeteredEndpoint
from monitor.asking.plan import Plan
from monitor.asking.stored_references import StoredReferences
from monitor.asking.tool_loop import converse, why_unfinished
from monitor.cases.evalset import EvalSet
from monitor.domain.case import Case
from monitor.domain.defects import scan
from monitor.domain.reply import Fault, Reply
from monitor.domain.reply_ids import ReplyIds
from monitor.domain.request import Request
from monitor.domain.result import Result
from monitor.graders.grading import Grading, revision_of
from monitor.graders.refusal import is_refusal
from monitor.store.database import Database

Keep = Callable[[Result], Awaitable[None]]

# This many replays end a run, if they are this share of the calls. The rest is no fair sample.
REPLAYS, REPLAYED_SHARE = 5, 0.15
SCANNED_IN_THE_LOOP = 4000  # characters, which take about as long as handing them to a thread


class Question(NamedTuple):
    position: int
    case: Case
    repeat: int


class Evaluation:
    def __init__(
        self,
        plan: Plan,
        endpoints: Mapping[str, MeteredEndpoint],
        leaving: asyncio.Event,
        earlier_ids: Mapping[str, list[str]] | None = None,
        *,
        database: Database | None = None,
    ) -> None:
        """`earlier_ids` are those of each case's last replies, by the case's hash.

        Without a database, the embedding of an expected answer is paid for each time.
        """
        self.problem: str | None = None  # why the run stopped early
        self.over_budget: OverBudgetError | None = None
        self.replay: str | None = None  # what shows that a cache has answered
        self._calls, self._replays = Counter[str](), Counter[str]()  # by endpoint
        self._ids = ReplyIds(earlier_ids)
        self._plan, self._endpoints, self._leaving = plan, endpoints, leaving
        self._measured = endpoints[plan.monitor.endpoint].endpoint
        self._grading = Grading(store=StoredReferences(plan.config, database) if database else None)
        self._visible_errors: dict[str, dict[Fault, str | None]] = {}  # of the present streaks
        self._failures = {name: FailureStreak(OF_A_RUN) for name in endpoints}
        self._weights: str | None = None
        self._may_have_restarted = False

    async def ask_all(self, questions: list[Question], keep: Keep) -> None:
        """After an early stop the rest are kept as errors. If the process leaves, they wait."""
        self._weights = await self._measured.weights() if questions else None
        waiting = iter(sorted(questions, key=lambda one: (one.repeat, one.case.hash)))
        async with asyncio.TaskGroup() as group:
            for _ in range(min(self._measured.config.concurrency, len(questions))):
                group.create_task(self._work(waiting, keep))

    async def _work(self, waiting: Iterator[Question], keep: Keep) -> None:
        params = self._plan.params
        for position, case, repeat in waiting:
            request = replace(Request.of(case, params), earlier_ids=self._ids.earlier(case.hash))
            if not (reply := await converse(case, request, partial(self._ask_step, case))):
                return
            self._ids.note(case.hash, reply.reply_id)
            result = Result.of(case, position, repeat, reply, await self._weights_behind(reply))
            await self.grade(case, reply, result)
            result.reply_scan = await _scan(case, reply)
            result.mask(self._measured.redactor.answer)
            await keep(result)

    def grading_for(self, case: Case, reply: Reply) -> Grading:
        """Its judges are asked within their budgets, and only while the run goes on."""
        return self._grading.judged_by(partial(self._ask_judge, case, reply))

    async def grade(self, case: Case, reply: Reply, result: Result) -> None:
        await grade(self.grading_for(case, reply), self._plan.evalset, case, reply, result)
        result.grade_reason = self._about(reply, result.grade_reason)

    async def _ask_step(self, case: Case, request: Request) -> Reply | None:
        """None if the process is leaving. A tool loop then starts anew when the run resumes."""
        reply = await self._ask(self._plan.monitor.endpoint, case, request, self._is_going_on)
        if reply or self.problem is None:
            return reply
        error = f"not asked: {self.problem}"
        return Reply(status="error", error=error, error_summary="not asked", attempts=0)

    def _about(self, reply: Reply, text: str | None) -> str | None:
        """What a grader or a judge said of a reply, without the secrets that the reply held."""
        calls = (call.name + call.arguments for call in reply.tool_calls)
        source = "\n".join((reply.text, reply.reasoning, reply.refusal or "", *calls))
        if reply.transcript or reply.document is not None:
            source += str((reply.transcript, reply.document))
        return text and self._measured.redactor.quotation(text, source)

    async def _weights_behind(self, reply: Reply) -> str | None:
        """A server that has failed a call may have been restarted with other weights."""
        if reply.fault or reply.attempts > 1:
            self._may_have_restarted = True
        if self._weights and self._may_have_restarted and not reply.fault:
            self._may_have_restarted = False
            self._weights = await self._measured.weights() or self._weights
        return self._weights

    def _is_going_on(self) -> bool:
        return self.problem is None and not self._leaving.is_set()

    async def _ask_judge(self, case: Case, judged: Reply, name: str, request: Request) -> Reply:
        # The reply is paid for, so it is judged even while the process is leaving.
        reply = await self._ask(name, case, request, lambda: self.problem is None, judged)
        if reply is None:
            return Reply(status="error", error="not asked, since the run had stopped")
        return replace(reply, text=self._endpoints[name].endpoint.redactor.answer(reply.text))

    async def _ask(
        self,
        name: str,
        case: Case,
        request: Request,
        is_wanted: Callable[[], bool],
        judged: Reply | None = None,
    ) -> Reply | None:
        try:
            reply = await self._endpoints[name].ask(request, is_wanted)
        except OverBudgetError as error:
            self.over_budget, self.problem = error, str(error)
            return None
        if reply is None:
            return None
        if judged:
            reply.error = self._about(judged, reply.error)
        self._calls[name] += 1
        if reply.fault == "replay":
            self.replay = f"{name}: {reply.error}"
            self._replays[name] += 1
            if self._replays[name] >= max(REPLAYS, REPLAYED_SHARE * self._calls[name]):
                self.problem = self.problem or self.replay
        self._failures[name].note(reply)
        if not reply.fault:
            self._visible_errors.pop(name, None)
            return reply
        if not case.blind:
            self._visible_errors.setdefault(name, {})[reply.fault] = reply.error
        if self._failures[name].are_too_many:
            # Everyone reads the problem, so the server's words about a blind case stay out of it.
            cause = self._visible_errors.get(name, {}).get(reply.fault)
            self.problem = self.problem or f"{name}: {cause or reply.error_summary}"
        return reply


async def _scan(case: Case, reply: Reply) -> int | None:
    """A long reply must not hold up the event loop, which is timing other calls."""
    calls = sum(len(call.arguments) for call in reply.tool_calls)
    if len(reply.text) + len(reply.reasoning) + calls <= SCANNED_IN_THE_LOOP:
        return scan(case, reply)
    return await asyncio.to_thread(scan, case, reply)


async def grade(
    grading: Grading, evalset: EvalSet, case: Case, reply: Reply, result: Result
) -> None:
    """Give the result its grade. A call that failed has none, but pairs with those that do."""
    graders = evalset.graders[case.hash]
    result.case_hash, result.grader_revision = case.hash, revision_of(graders)
    if reply.status not in ("error", "unsupported"):
        given = await grading.grade(graders, case, reply, why_unfinished(case, reply))
        result.set_grade(given, partial(is_refusal, reply))
