"""Trying a few of a monitor's cases, to see that they work and what a run will cost."""

import asyncio
from statistics import fmean
from typing import get_args

from monitor.asking.controls import JudgeCheck, check_judges
from monitor.asking.evaluation import Evaluation, Question
from monitor.asking.metered import Endpoints
from monitor.asking.plan import Plan
from monitor.config.schedule import runs_per_month
from monitor.domain.case import Case
from monitor.domain.columns import mean_scores, score_columns
from monitor.domain.price import cost
from monitor.domain.record import Record
from monitor.domain.request import Request
from monitor.domain.result import HELD_BACK, Result
from monitor.endpoints.client import NO_ANSWER
from monitor.endpoints.prices import PriceList, prompt_tokens
from monitor.formats import count
from monitor.planning.costs import schedule_of
from monitor.planning.request_kinds import Kind, kinds_of
from monitor.store.database import Database

TRIES_OF_A_KIND = 3  # before the kind is blamed, and not a case


class KindCheck(Record):
    kind: Kind
    cases: int
    tried: int
    answered: int
    problem: str | None  # if every case that was tried failed


class MonitorCheck(Record):
    monitor: str
    ok: bool
    problem: str | None
    cases: int
    evalset_pin: str
    tried: int
    graded: int
    score_only: int  # of the graded, those that neither pass nor fail
    correct: int
    scores: dict[str, float]  # the mean of each
    model_version: str | None
    latency_ms: float | None
    runs_per_month: float | None
    cost_per_run_usd: float | None
    judge_cost_per_run_usd: float | None  # which is part of the cost per run
    monthly_cost_usd: float | None
    warnings: list[str]
    kinds: list[KindCheck]
    judges: list[JudgeCheck]


async def try_monitor(
    plan: Plan, endpoints: Endpoints, sample: int, database: Database | None
) -> MonitorCheck:
    """The cases are spread over the set's prompt lengths, for a fair estimate."""
    cases = sorted(plan.evalset.cases, key=_length)
    kinds = {case.hash: kinds_of(case) for case in cases}
    of_kind: dict[Kind, list[Case]] = {
        kind: found
        for kind in get_args(Kind)
        if (found := [case for case in cases if kind in kinds[case.hash]])
    }
    tried: dict[str, Result] = {}

    async def keep(result: Result) -> None:
        tried[result.case_hash] = result

    def results_of(some: list[Case]) -> list[Result]:
        return [tried[case.hash] for case in some if case.hash in tried]

    used = {name: await endpoints.get(plan.config, name) for name in plan.endpoints}
    evaluation = Evaluation(plan, used, asyncio.Event(), database=database)
    chosen = _spread(cases, sample)
    await evaluation.ask_all([Question(0, case, 0) for case in chosen], keep)
    for own in of_kind.values():
        while not evaluation.problem and _is_open(results_of(own), len(own)):
            # A case of one kind alone says most about it, and the server's words can be shown
            # only for a visible one.
            untried = (case for case in own if case.hash not in tried)
            case = min(untried, key=lambda one: (len(kinds[one.hash]), one.blind))
            await evaluation.ask_all([Question(0, case, 0)], keep)
    await _ask_again(evaluation, cases, list(tried.values()), plan)
    checks = [_check_kind(kind, len(own), results_of(own)) for kind, own in of_kind.items()]
    rejected = _rejections(checks)
    results = list(tried.values())
    sample_graded = sum(result.is_graded for result in results_of(chosen))
    sample_fits = sum(result.status != "unsupported" for result in results_of(chosen))
    graded = [result for result in results if result.is_graded]
    failures = [result for result in results if not result.is_graded]
    # Read before the controls, which only warn if their calls fail.
    problem, replay = evaluation.problem, evaluation.replay
    judges = await check_judges(plan, evaluation) if graded and not problem else []
    fault = replay or rejected or _blind_judge(judges)
    latencies = [one.latency_ms for one in graded if one.latency_ms is not None]
    monitor, per_run = plan.monitor, _cost_per_run(plan, results, kinds)
    schedule = schedule_of(monitor)
    runs = runs_per_month(schedule) if schedule else None
    monthly = None
    if per_run is not None and runs:
        rise = (PriceList(plan.endpoint).coming_change() - 1) * (1 - _judges_share(results))
        monthly = per_run * runs * (1 + rise)
    return MonitorCheck(
        monitor=plan.name,
        ok=2 * sample_graded >= max(sample_fits, 1) and not fault,
        problem=replay or problem or fault or _example(failures),
        cases=len(cases),
        evalset_pin=plan.evalset.pin,
        tried=len(results),
        graded=len(graded),
        score_only=sum(result.correct is None for result in graded),
        correct=sum(bool(result.correct) for result in graded),
        scores=_mean_scores(graded),
        model_version=next((one.served_model for one in graded), None),
        latency_ms=fmean(latencies) if latencies else None,
        runs_per_month=runs or None,
        cost_per_run_usd=per_run,
        judge_cost_per_run_usd=per_run and per_run * _judges_share(results),
        monthly_cost_usd=monthly,
        warnings=_warnings(results) + _judge_warnings(judges),
        kinds=checks,
        judges=judges,
    )


async def _ask_again(
    evaluation: Evaluation, cases: list[Case], results: list[Result], plan: Plan
) -> None:
    """A cache shows only when a request is repeated. `cases` come shortest first."""

    async def drop(result: Result) -> None:
        pass

    answered = {result.case_hash for result in results if _is_answered(result)}
    if not answered or evaluation.problem or plan.endpoint.api == "command":
        return
    if len(answered) == 1 and any(result.reply_id for result in results):
        # One reply cannot show whether ids differ between requests.
        others = [case for case in cases if case.hash not in answered][:1]
        await evaluation.ask_all([Question(0, case, 0) for case in others], drop)
    again = next(case for case in cases if case.hash in answered)
    await evaluation.ask_all([Question(0, again, 1)], drop)


def _spread(cases: list[Case], sample: int) -> list[Case]:
    sample = min(sample, len(cases))
    return [cases[(2 * at + 1) * len(cases) // (2 * sample)] for at in range(sample)]


def _is_answered(result: Result) -> bool:
    return result.status not in ("error", "unsupported")


def _is_open(results: list[Result], cases: int) -> bool:
    """Whether it takes another case to tell if a kind works."""
    return len(results) < min(cases, TRIES_OF_A_KIND) and not any(map(_is_answered, results))


def _check_kind(kind: Kind, cases: int, results: list[Result]) -> KindCheck:
    answered = sum(map(_is_answered, results))
    problem = None if answered else _example(results)
    return KindCheck(kind=kind, cases=cases, tried=len(results), answered=answered, problem=problem)


def _rejections(checks: list[KindCheck]) -> str | None:
    """Kinds that fail for the same cause are named together."""
    by_cause: dict[str, list[str]] = {}
    for one in checks:
        if one.problem:
            by_cause.setdefault(one.problem, []).append(f"{one.kind} ({count(one.cases, 'case')})")
    lines = (
        f"every request that was tried failed for {', '.join(names)}: {cause}"
        for cause, names in by_cause.items()
    )
    return ". Also, ".join(lines) or None


def _example(failures: list[Result]) -> str | None:
    """The reason for one of them, and for a visible case if there is one."""
    if not failures:
        return None
    first = min(failures, key=lambda result: result.blind)
    return first.as_shown().reason or (HELD_BACK if first.blind else None)


def _length(case: Case) -> int:
    return prompt_tokens(Request.of(case, {}))


def _cost_per_run(
    plan: Plan, results: list[Result], kinds: dict[str, tuple[Kind, ...]]
) -> float | None:
    """Each kind is estimated from its own results, since a tool loop costs several plain calls."""
    if not (priced := [result for result in results if result.cost_usd is not None]):
        return None
    lengths = {case.hash: _length(case) for case in plan.evalset.cases}
    total = 0.0
    for kind in set(kinds.values()):
        own = [length for case, length in lengths.items() if kinds[case] == kind]
        alike = [result for result in priced if kinds[result.case_hash] == kind] or priced
        # Input is scaled by length, since a few long prompts can be most of a set.
        longer = fmean(own) / fmean(lengths[result.case_hash] for result in alike)
        total += len(own) * fmean(_scaled_cost(result, longer) for result in alike)
    return total * plan.monitor.repeats


def _scaled_cost(result: Result, longer: float) -> float:
    """What the call would have cost with a prompt that many times as long."""
    paid = result.cost_usd or 0.0
    if result.price:
        in_cache = result.cached_tokens or 0, result.cache_write_tokens or 0
        for_input = max(cost(result.price, result.input_tokens or 0, 0, *in_cache), 0)
        if listed := for_input + cost(result.price, 0, result.output_tokens or 0):
            paid *= 1 + (longer - 1) * for_input / listed
    return paid + (result.judge_cost_usd or 0)


def _judges_share(results: list[Result]) -> float:
    judges = sum(result.judge_cost_usd or 0 for result in results)
    return judges and judges / (judges + sum(result.cost_usd or 0 for result in results))


def _mean_scores(results: list[Result]) -> dict[str, float]:
    return mean_scores(score_columns([result.scores for result in results]))


def _blind_judge(judges: list[JudgeCheck]) -> str | None:
    for one in judges:
        if one.finding == "passes_everything":
            return (
                f"the judge '{one.endpoint}' passed all {one.controls} replies that must fail, "
                "such as nonsense, so it would see no drop; use another model to judge"
            )
    return None


def _judge_warnings(judges: list[JudgeCheck]) -> list[str]:
    found = []
    for one in judges:
        if one.finding == "lenient_rubric":
            found.append(
                f"the judge '{one.endpoint}' works, but nonsense passes its rubric; "
                "unless another grader checks the answer, say in the rubric what a good one holds"
            )
        elif one.finding == "unknown":
            found.append(
                f"the judge '{one.endpoint}' could not be tried on bad replies: {one.problem}"
            )
    return found


def _warnings(results: list[Result]) -> list[str]:
    graded = [result for result in results if result.is_graded]
    found = [NO_ANSWER] if any(one.reply.is_cut_before_answer for one in graded) else []
    failed = [result for result in graded if result.correct is False]
    if failed and not any(result.correct for result in graded):
        found.append(f"no sampled case passed, as in: {_example(failed)}")
    for name, mean in _mean_scores(graded).items():
        if mean == 0:
            example = _example([result for result in graded if name in result.scores])
            found.append(f"every sampled case scored 0 in {name}, as in: {example}")
    if unfit := [result for result in results if result.status == "unsupported"]:
        found.append(f"{len(unfit)} of the sampled cases did not fit, as in: {_example(unfit)}")
    return found
