"""Runs and incidents as a terminal shows them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from monitor.domain.values import as_text
from monitor.formats import dollars, milliseconds, moment, named_scores, percent, points, shorten
from monitor.terminal import note, print_table, say

if TYPE_CHECKING:  # `--help` must not wait for pydantic
    from monitor.domain.incident import Incident
    from monitor.domain.result import Result
    from monitor.domain.run import Run, Served

BARS = "▁▂▃▄▅▆▇█"


def sparkline(shares: Sequence[float | None]) -> str:
    """Spans at least ten points, so that noise looks like noise."""
    known = [share for share in shares if share is not None]
    top = max([*known, 0.1])
    height = max(top - min(known, default=0), 0.1)
    return "".join(
        "·" if share is None else BARS[round((1 - (top - share) / height) * (len(BARS) - 1))]
        for share in shares
    )


def interval(low: float | None, high: float | None) -> str:
    return "-" if low is None or high is None else f"{low:.1%} to {high:.1%}"


def print_runs(runs: Sequence["Run"]) -> None:
    if not runs:
        return say("No runs match.")
    from monitor.domain.metrics import quality_measures

    measures = quality_measures(runs)
    headers = (">Run", "Monitor", "Started (UTC)", "Verdict", "Version")
    rows = [
        (
            *(run.id, run.monitor, f"{run.started_at:%Y-%m-%d %H:%M}"),
            (run.verdict or "running") + _aside(run),
            run.revision or run.model_version,
            *(percent(measure.stored(run)) for measure in measures),
            *(run.failed, milliseconds(run.latency_p95_ms), dollars(run.cost_usd)),
        )
        for run in runs
    ]
    figures = (*(f">{measure.heading}" for measure in measures), ">Errors", ">p95", ">Cost")
    print_table((*headers, *figures), rows)
    if len(runs) > 2 and len({run.monitor for run in runs}) == 1:
        for measure in measures:
            say(f"{measure.heading}, oldest first: {sparkline([*map(measure.stored, runs[::-1])])}")
    return None


def print_open_incidents(unresolved: Sequence["Incident"]) -> None:
    from monitor.alerts.wording import present_line

    for incident in unresolved:
        say(f"Open incident {incident.id}: {incident.summary}")
        if incident.evidence.present:
            say(f"  {present_line(incident)}")


def print_run(run: "Run") -> None:
    say(f"Run {run.id} of {run.monitor}: {run.verdict or 'running'}{_aside(run)}")
    if not run.finished_at:
        return
    unusual = [
        f"{getattr(run, name)} {name}"
        for name in ("errors", "ungraded", "unsupported", "refused", "truncated")
        if getattr(run, name) or name == "errors"
    ]
    cost = "unknown: no price or no usage; see `price` in the config"
    if not run.endpoint:
        cost = "unknown: its results report none"
    if run.cost_usd is not None:
        cost = dollars(run.cost_usd)
        if run.passed_or_failed:
            cost += f", {dollars(run.cost_per_correct_usd)} per correct answer"
    tokens = [
        (kind, getattr(run, f"{kind}_tokens"))
        for kind in ("input", "cached", "output", "reasoning")
    ]
    splits = [f"{name} {percent(one.accuracy)}" for name, one in (run.splits or {}).items()]
    lines = {
        "Problem": run.problem,
        "Accuracy": (run.passed_or_failed or not run.scores)
        and f"{percent(run.accuracy)} of {run.passed_or_failed} graded; {', '.join(unusual)}",
        "Scores": named_scores(run.scores),
        "Graded": run.score_only and f"{run.graded}; {', '.join(unusual)}",
        "Watched": run.watched is not None
        and f"{run.watched} of {run.cases} cases were compared with the baseline",
        "Splits": run.blind_gap is not None
        and f"{', '.join(splits)} (gap {points(run.blind_gap)} points)",
        "Latency": run.latency_p50_ms is not None
        and f"p50 {milliseconds(run.latency_p50_ms)}, p95 {milliseconds(run.latency_p95_ms)}"
        f", first token {milliseconds(run.ttft_p50_ms)}",
        "Tokens": ", ".join(f"{number:,} {kind}" for kind, number in tokens if number is not None),
        "Cost": run.graded and cost,
        "Judge": run.judge_cost_usd and dollars(run.judge_cost_usd),
        "Served": "; ".join(map(_served, run.served[:4])),
        "Revision": run.revision,
        "Context": run.effective_context_tokens is not None
        and _usable_context(run.effective_context_tokens),
        "Started": moment(run.started_at),
    }
    for name, text in lines.items():
        if text:
            say(f"  {name:9} {text}")
    if len(run.categories) > 1 and run.graded:
        _print_categories(run)


def _print_categories(run: "Run") -> None:
    from monitor.domain.metrics import quality_measures

    measures = quality_measures([run])
    rows = [
        (one.name, *(percent(measure.of_tally(one)) for measure in measures), one.graded)
        for one in run.categories
    ]
    say()
    print_table(("Category", *(f">{one.heading}" for one in measures), ">Graded"), rows)


def graded(result: "Result", reply_length: int = 60) -> tuple[str, str | None, str | None]:
    grade = {True: "pass", False: "FAIL", None: None}[result.correct]
    status = None if result.status == "ok" else result.status
    revealed = "blind" if result.blind and not _is_held_back(result) else None
    words = ", ".join(filter(None, (grade, named_scores(result.scores), status, revealed)))
    return words, _text(result, _said(result), reply_length), _text(result, result.reason, 100)


def transcript(title: str, result: "Result") -> list[str]:
    """The lines that tell a tool loop or a conversation. `--json` has the text whole."""
    if not result.transcript:
        return []
    steps: list[tuple[str, str | None]] = []
    for turn in result.transcript:
        if turn["role"] == "tool":
            steps.append(("result", f"{turn['name']}: {turn['content']}"))
            continue
        if turn["content"]:
            steps.append(("user" if turn["role"] == "user" else "says", as_text(turn["content"])))
        steps += [("calls", _call(call["function"])) for call in turn.get("tool_calls", ())]
    steps.append(("error", result.error) if result.output is None else ("reply", _said(result)))
    lines = (f"  {label:6} {shorten(text or '', 200)}" for label, text in steps)
    return ["", f"Transcript of {shorten(title, 100)}", *lines]


def print_incidents(incidents: Sequence["Incident"]) -> None:
    if not incidents:
        return say("No incidents.")
    rows = [
        (
            *(one.id, f"all of {one.endpoint}" if one.endpoint else one.monitor, one.topic),
            _state(one),
            *(f"{one.opened_at:%Y-%m-%d %H:%M}", one.since_run, one.summary),
        )
        for one in incidents
    ]
    headers = (">Id", "Monitor", "Metric", "State", "Opened (UTC)", ">Since run", "What")
    return print_table(headers, rows)


def _state(incident: "Incident") -> str:
    state = incident.resolution or incident.state
    if incident.acknowledged_by:
        return f"{state}, acked by {incident.acknowledged_by}"
    return f"{state}, acked" if incident.acknowledged_at else state


def _aside(run: "Run") -> str:
    kind = run.trigger if run.purpose == "monitor" else run.purpose
    return "" if kind in ("schedule", "manual") else f" ({kind})"


def _usable_context(tokens: float) -> str:
    return f"usable up to {tokens:,} tokens" if tokens else "under 80% even at the shortest length"


def _served(entry: "Served") -> str:
    name = " ".join(filter(None, entry.identity))
    facts = filter(None, (f"{entry.share:.0%}", entry.tally))
    return f"{name} ({', '.join(facts)})" if entry.share < 1 else name


def _said(result: "Result") -> str | None:
    calls = ", ".join(map(_call, result.tool_calls or ()))
    return result.refusal or result.output or calls or result.output


def _call(call: Mapping[str, str]) -> str:
    return f"{call['name']} {call['arguments']}"


def _is_held_back(result: "Result") -> bool:
    return result.blind and result.messages is None and _said(result) is None


def _text(result: "Result", text: str | None, length: int) -> str | None:
    if text is None:
        return "(blind)" if result.blind and result.messages is None else None
    return shorten(text, length)


def note_next_page(cursor: str | None, what: str) -> None:
    if cursor:
        note(f"There are older {what}; see them with --before {cursor}, or raise --limit.")
