"""Working out a run's new grades from its stored replies. Nothing is stored here."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from monitor.asking.budget import OverBudgetError
from monitor.asking.context import Context
from monitor.asking.evaluation import grade
from monitor.asking.failures import OF_A_REGRADE, FailureStreak
from monitor.asking.metered import MeteredEndpoint
from monitor.asking.plan import Plan
from monitor.asking.stored_references import StoredReferences
from monitor.domain.case import Case
from monitor.domain.columns import Columns, mean_scores
from monitor.domain.hashes import digest
from monitor.domain.metrics import MEASURES
from monitor.domain.regrade import (
    NewGrade,
    Obstacle,
    RegradedCase,
    RegradedReply,
    RegradeReport,
    RunChange,
    Skipped,
)
from monitor.domain.reply import Reply
from monitor.domain.request import Request
from monitor.domain.result import FROM_THE_REPLY, NOT_STORED, REPLY_TEXT, Result
from monitor.domain.run import Run
from monitor.endpoints.redaction import MASK
from monitor.formats import shorten
from monitor.graders.custom import Custom
from monitor.graders.grading import Grading, part_of, revision_of
from monitor.graders.remote import Remote
from monitor.regrading.matching import AskedCase, Matcher
from monitor.store import results
from monitor.store.database import Connection

REMEMBERED = 100_000  # grades of distinct replies, which is some 50 MB
NAMED_CASES = 10
CONTENT = (*REPLY_TEXT, "reply_status", "finish_reason")
MEASUREMENTS = tuple(name for name in FROM_THE_REPLY if name not in CONTENT)
_SURVEYED = ("asked_hash", "case_hash", "case", "grader_revision", "status")
_GRADE = ("asked_hash", "repeat", "status", "correct", "scores")


@dataclass
class RunGrades:
    run: Run
    grades: list[NewGrade] = field(default_factory=list)
    renamed: dict[str, Case] = field(default_factory=dict)  # by the hash that the grade had


class _Regraded(NamedTuple):
    grade: NewGrade
    awaits_judge: bool


class _Change(NamedTuple):
    correct: bool | None  # before
    scores: dict[str, float]
    new: Result  # as it may be shown


class Regrader:
    """Adds what it finds to `report`. Until `may_pay` is set, judges are only counted."""

    def __init__(self, context: Context, plan: Plan, only: Collection[str] | None = None) -> None:
        """With `only`, nothing but those of today's cases is looked at."""
        self.context, self.plan, self._only = context, plan, only
        self.judges: Mapping[str, MeteredEndpoint] = {}
        self._matcher = Matcher(plan)
        self._grading = Grading(store=StoredReferences(plan.config, context.database))
        self._estimated: set[str] = set()  # cases, by hash
        self._revisions = {key: revision_of(own) for key, own in plan.evalset.graders.items()}
        self._known: OrderedDict[str, _Regraded] = OrderedDict()
        self._failures = {name: FailureStreak(OF_A_REGRADE) for name in plan.judges}
        self.begin(dry_run=True)

    def begin(self, *, dry_run: bool, may_pay: bool = False) -> None:
        """A new report. Grades that were worked out for the last one are used again."""
        self.report = RegradeReport(monitor=self.plan.name, dry_run=dry_run)
        self.lost: set[str] = set()  # today's cases with a result that was skipped
        self._may_pay = may_pay
        self._cases: dict[str, RegradedCase] = {}

    async def grades_of(self, run: Run) -> RunGrades:
        database, found = self.context.database, RunGrades(run)
        cases, stale, unmatched = await database.reading(self._survey, run)
        for case_id in unmatched:
            self._skip("no_case", case_id)
        flips: list[_Change] = []
        for start in range(0, len(stale), results.TEXTS_AT_ONCE):
            some = stale[start : start + results.TEXTS_AT_ONCE]
            batch = await database.reading(results.of_run, run.id, some)
            flips += await self._regrade(batch, cases, found)
            await self.context.endpoints.save_spending()
        if self.report.problem:
            # Half a run would be biased: replies that fail need no judge, and those that pass do.
            ids = {key: case.id for key, case in cases.items()}
            for one in found.grades:
                self._skip("stopped", ids[one.asked_hash])
            return RunGrades(run)
        if found.grades:
            self._note(found, flips, await database.reading(_regraded, found))
        return found

    def _survey(
        self, connection: Connection, run: Run
    ) -> tuple[Mapping[str, Case], list[str], list[str]]:
        """Today's cases by asked hash, the hashes with grades to make, and ids with no case."""
        rows = list(zip(*results.columns(connection, run.id, _SURVEYED).values(), strict=True))
        if self._only is not None:
            rows = [row for row in rows if row[1] in self._only]
        asked = list(dict.fromkeys(AskedCase(*row[:3]) for row in rows))
        cases = self._matcher.match(connection, run.setup or "", asked)
        stale = {row[1] for row in rows if row[0] in cases and self._is_stale(row[1], *row[3:])}
        return cases, sorted(stale), [row[2] for row in rows if row[0] not in cases]

    def _is_stale(self, case_hash: str, revision: int, status: str) -> bool:
        return self._revisions.get(case_hash) != revision or status == "ungraded"

    async def _regrade(
        self, batch: Sequence[Result], cases: Mapping[str, Case], found: RunGrades
    ) -> list[_Change]:
        flips: list[_Change] = []
        by_case: defaultdict[str, list[Result]] = defaultdict(list)
        for result in batch:
            is_stale = self._is_stale(result.case_hash, result.grader_revision, result.status)
            if is_stale and result.asked_hash in cases:
                by_case[result.asked_hash].append(result)

        async def work(case: Case, repeats: Sequence[Result]) -> None:
            for old in repeats:  # in turn, so that identical ones are graded once
                if not (new := await self._new_grade(case, old)):
                    continue
                found.grades.append(new)
                found.renamed[old.case_hash] = case
                if (new.correct, new.scores) != (old.correct, old.scores):
                    flips.append(_Change(old.correct, old.scores, _shown(case, old, new)))

        await asyncio.gather(*(work(cases[key], own) for key, own in by_case.items()))
        return flips

    async def _new_grade(self, case: Case, old: Result) -> NewGrade | None:
        if not has_reply(old):
            self._skip("no_text", case.id)
        else:
            new, awaits_judge = await self._graded_again(case, old)
            if new.status != "ungraded":
                return new._replace(asked_hash=old.asked_hash, repeat=old.repeat)
            if self.report.problem:
                self._skip("stopped", case.id)
            elif not awaits_judge:
                self._skip("ungraded", case.id, _shown(case, old, new).reason)
        self.lost.add(case.hash)
        return None

    async def _graded_again(self, case: Case, old: Result) -> _Regraded:
        key = digest([case.hash, *(getattr(old, name) for name in CONTENT)], 32)
        is_custom = any(isinstance(one, Custom) for one in self.plan.evalset.graders[case.hash])
        exact = digest([key, *(getattr(old, one) for one in MEASUREMENTS)], 32) if is_custom else ""
        for one in (key, exact):
            if (known := self._known.get(one)) and not (known.awaits_judge and self._may_pay):
                self._known.move_to_end(one)
                return known
        awaits_judge = False

        async def ask(name: str, request: Request) -> Reply:
            nonlocal awaits_judge
            if self._may_pay:
                return await self._ask(name, request)
            awaits_judge = True
            return Reply(status="error", error="not asked")

        reply, new = _WatchedReply.of(old.reply) if is_custom else old.reply, replace(old)
        await grade(self._grading.judged_by(ask), self.plan.evalset, case, reply, new)
        new_grade = NewGrade.of(new)
        outcome = _Regraded(new_grade, awaits_judge)
        if awaits_judge:
            self.report.to_judge += 1
            self._estimate(case, old.reply)
        if new.status != "ungraded" or not self._may_pay:  # a judge that failed may work next time
            self._known[exact if getattr(reply, "was_measured", False) else key] = outcome
        if len(self._known) > REMEMBERED:
            self._known.popitem(last=False)
        return outcome

    def _estimate(self, case: Case, reply: Reply) -> None:
        for grader in self.plan.evalset.graders[case.hash]:
            if not isinstance(grader, Remote):
                continue
            requests = [] if case.hash in self._estimated else grader.asked_once(case)
            with suppress(ValueError):  # nobody is asked about a field that is missing
                requests += [grader.question(case, part_of(reply, grader))] * grader.calls
            judge = self.judges.get(grader.endpoint)
            for request in requests:
                usd = judge.endpoint.estimate_usd(request) if judge else None
                total = self.report.judge_estimate_usd
                self.report.judge_estimate_usd = (
                    None if usd is None or total is None else total + usd
                )
        self._estimated.add(case.hash)

    async def _ask(self, name: str, request: Request) -> Reply:
        report, judge, reply = self.report, self.judges[name], None
        try:
            reply = await judge.ask(request, self.is_going_on)
        except OverBudgetError as error:
            report.problem = report.problem or str(error)
        if reply is None:
            return Reply(status="error", error="not asked")
        report.judge_cost_usd += reply.spent_usd
        self._failures[name].note(reply)
        if self._failures[name].are_too_many:
            report.problem = report.problem or f"{name}: {reply.error_summary}"
        return replace(reply, text=judge.endpoint.redactor.answer(reply.text))

    def is_going_on(self) -> bool:
        if self.context.leaving.is_set() and self._only is None:
            self.report.problem = self.report.problem or "it was interrupted"
        return self.report.problem is None

    def _skip(self, cause: Obstacle, case_id: str, detail: str | None = None) -> None:
        entry = next((one for one in self.report.skipped if one.cause == cause), None)
        if entry is None:
            entry = Skipped(cause=cause)
            self.report.skipped.append(entry)
        entry.results += 1
        entry.detail = entry.detail or detail
        if len(entry.cases) < NAMED_CASES and case_id not in entry.cases:
            entry.cases.append(case_id)

    def _note(self, found: RunGrades, flips: Sequence[_Change], after: Columns) -> None:
        run, report = found.run, self.report
        for correct, scores, new in flips:
            if new.case_hash not in self._cases:
                shown = RegradedReply(
                    run=run.id,
                    correct=new.correct,
                    scores=new.scores,
                    output=new.output,
                    reason=new.reason,
                )
                report.cases.append(RegradedCase(case=new.case, blind=new.blind, example=shown))
                self._cases[new.case_hash] = report.cases[-1]
            case = self._cases[new.case_hash]
            case.now_pass += new.correct is True and not correct
            case.now_fail += new.correct is False and correct is not False
            case.rescored += new.scores != scores
        report.regraded += len(found.grades)
        report.changed += len(flips)
        change = RunChange(
            run=run.id,
            regraded=len(found.grades),
            changed=len(flips),
            accuracy_before=run.accuracy,
            accuracy_after=MEASURES["accuracy"].of(after) if after.is_measured else None,
            scores_before=run.scores,
            scores_after=mean_scores(after.scores) if after.is_measured else {},
        )
        report.runs.append(change)


def _regraded(connection: Connection, found: RunGrades) -> Columns:
    """Return the run's grades as they would be."""
    stored = results.columns(connection, found.run.id, _GRADE)
    grades = {row[:2]: row[2:] for row in zip(*stored.values(), strict=True)}
    grades |= {one[:2]: (one.status, one.correct, one.scores) for one in found.grades}
    return Columns.of_fields(dict(zip(_GRADE[2:], zip(*grades.values(), strict=True), strict=True)))


def has_reply(result: Result) -> bool:
    """Whether all that a grader would need is still stored, as it came."""
    stored = str([getattr(result, name) for name in REPLY_TEXT])
    if MASK in stored or result.document == NOT_STORED:
        return False
    return result.output is not None or result.reply_status in ("error", "unsupported")


def _shown(case: Case, old: Result, new: NewGrade) -> Result:
    """With no more text than an example needs. The case may have become blind since."""
    text: dict[str, Any] = dict.fromkeys((*REPLY_TEXT, "messages", "expected"))
    text["output"] = old.output and shorten(old.output, 200)
    blind = old.blind or case.blind
    return replace(old, **new._asdict(), **text, case=case.id, blind=blind).as_shown()


class _WatchedReply(Reply):
    """A custom grader may read latency or tokens, and then the same text can get another grade."""

    was_measured = False

    @classmethod
    def of(cls, reply: Reply) -> "_WatchedReply":
        return cls(**{one.name: getattr(reply, one.name) for one in fields(reply)})

    def __getattribute__(self, name: str) -> Any:
        if name in MEASUREMENTS:
            self.was_measured = True
        return super().__getattribute__(name)
