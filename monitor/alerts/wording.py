"""Detection's findings in words."""

import re
from collections.abc import Mapping, Sequence

from monitor.detection import findings
from monitor.detection.findings import Event
from monitor.domain import defects
from monitor.domain.incident import Edit, Evidence, Figures, Incident, Present, RejudgedSample
from monitor.domain.metrics import MEASURES, measure_named, measure_of_rate, title_of
from monitor.formats import count, points, shorten, span

NOTABLE_CHANGE = 0.1
NAMED_DEPLOYMENTS = NAMED_SETTINGS = 3
INTERVAL = re.compile(r", 95% interval (\S+ to [^\s)]+)")
RESETS = {
    "regrade": "the corrected grades do not show it",
    "accept": "accepted as the baseline",
    "set": "the baseline was set",
    "undo": "a decision that it rested on was taken back",
    "rename": "the history of the former name does not show it",
    "moved": "later runs are the baseline now",
    "billing": "costs are now as the provider bills them",
    "removed": "the monitor was removed from the config",
    "unpaired": "the replies can no longer be compared with the baseline's",
}
DEFECTS = {
    defects.MARKUP: "leaked template or tool markup",
    defects.NO_ANSWER: "reasoning but no answer",
    defects.LOOP: "a loop of repeated text",
    defects.OTHER_SCRIPT: "characters of an unexpected script",
} | {script: f"unexpected {script} characters" for script in defects.SCRIPTS}
UNCHECKED = {
    "no_replies": "the baseline's replies are not stored",
    "budget": "a budget is spent",
    "failed": "it failed on too many of the baseline's replies",
}
OUTLOOKS = {
    "worse": "An incident is open.",
    "doubt": "That may be a drop, and the next runs will tell.",
    "held": "There is no clear drop so far, and the next runs are watched more closely.",
}


def evidence_of(event: Event, run_id: str | None) -> Evidence:
    headline, notes = _headline(event), _notes(event)
    if event.finding.figures.deployments and not isinstance(event.finding, findings.Gain):
        headline = f"{_by_deployment(event.metric, event.finding.figures)}; {headline}"
    if edit := event.finding.figures.edit:
        headline += f" after {_edit(edit)}"
    return Evidence(**dict(event.finding.figures), headline=headline, notes=notes, run=run_id)


def without_interval(headline: str) -> str:
    """For a title, whose reader needs only the size."""
    return INTERVAL.sub("", headline)


def interval_of(headline: str) -> str | None:
    """Return what `without_interval` leaves out, as in "-8.9 to -4.1 points"."""
    if not (found := INTERVAL.search(headline)):
        return None
    return found[1] if found[1].endswith("%") else f"{found[1]} points"


def edit_lines(edit: Edit) -> list[str]:
    """An older release stored only the two sides."""
    if edit.changes:
        return [f"Edited: {change}" for change in edit.changes]
    return (
        [f"Edited: {edit.before} -> {edit.after}"] if edit.cause == "setup" and edit.after else []
    )


def rates_in_words(price: Mapping[str, float]) -> str:
    rates = ", ".join(f"{name.replace('_', ' ')} ${rate:g}" for name, rate in price.items())
    return f"{rates} per million tokens"


def present_line(incident: Incident) -> str:
    """Return where an open incident stands, as a sentence, if that is known."""
    if not (present := incident.evidence.present):
        return ""
    measure = measure_named(incident.metric, present.measure)
    level = f"{measure.show(present.level)} (baseline {measure.show(present.usual)})"
    if runs := present.recovering_runs:
        latest = "the last run" if runs == 1 else f"the last {runs} runs"
        return (
            f"Recovering: {measure.title} is {level} in {latest}, which is not yet enough to tell."
        )
    return f"Now: {measure.title} is {level}, since run {present.since_run}."


def _notes(event: Event) -> list[str]:
    figures = event.finding.figures
    match event.finding:
        case findings.MagnitudeChange(reasoning_fell=True):
            return ["That is often the only sign of a lowered reasoning effort."]
        case findings.InputChange() as change_of_input:
            return _input_notes(change_of_input)
        case findings.DefectRise(shares, pile):
            return [f"Also, {_defect_share(share, pile)}." for share in shares[1:]]
        case findings.MagnitudeChange() if (dearer := figures.markup_change or 0) >= NOTABLE_CHANGE:
            return [f"The same tokens cost {dearer:.0%} more, as at a dearer service tier."]
        case findings.MagnitudeChange():
            return _explained_by_length(figures)
        case findings.VersionChange(cases, outlook, topic) if cases:
            before, after = _change(figures)
            # Not an arrow, since the version that it replaces may have been off the baseline.
            change = f"{after:.1%} on {count(cases, 'case')} (baseline {before:.1%})"
            return [f"{measure_of_rate(topic).heading} since then: {change}. {OUTLOOKS[outlook]}"]
        case findings.OnFallback(silent=silent):
            advice = "The gateway's log says why its first choice fails."
            return [f"No reply came from {_deployments(silent)}.", advice] if silent else [advice]
        case findings.Gain():
            return ["Falling back from this level will be a regression.", *_token_notes(figures)]
        case findings.Edited(Edit(cause="setup") as edit):
            return [
                *edit_lines(edit),
                "Grades are still compared with the runs before the edit.",
                "Latency, cost and tokens learn anew, unless they have an incident open.",
            ]
        case findings.Edited():
            return ["If grades move, it will grade some of the baseline's replies again first."]
        case findings.JudgeMoved(is_model_worse) if figures.judge:
            before, after = _change(figures)
            sides = f"{before:.1%} -> {after:.1%}{_interval(figures, 0.01, '+z.1f')}"
            part = f"{points(after - before)} points ({sides})"
            fate = "has its own incident" if is_model_worse else "is no clear drop so far"
            return [
                _judge_check(figures.judge),
                "The model is now compared with those new grades.",
                f"The model's part is {part}, which {fate}.",
            ]
        case findings.LaxJudges(names) if names:
            return [
                "Its grades cannot show a drop, so the monitor is unwatched until it fails them."
            ]
        case findings.NoRoomToFall():
            return [
                "The grader may not fit the replies, or the cases may be too hard.",
                "Errors, latency and cost are still watched.",
            ]
        case findings.NewCases():
            return ["The new cases are watched from their second run."]
        case findings.EverNewCases():
            return [
                "A drop shows only in cases that are asked again, so ask the same in each run.",
                "Give a random sample a fixed seed, and keep dates and ids out of the questions.",
            ]
        case findings.NewPrice():
            return [
                "The baseline's tokens are priced at the new list too, so this is no regression."
            ]
        case findings.CasesGone():
            return ["Bring them back to see a recovery."]
        case findings.ScoreGone():
            return ["Bring its grader back, or make a run that lacks it the baseline."]
        case findings.MeasureGone():
            return ["It is not watched until the endpoint reports it again."]
    return _judge_notes(event) + _blame(figures) + _token_notes(figures)


def _blame(figures: Figures) -> list[str]:
    if not figures.edit:
        return []
    if figures.version_after:
        return ["The served version changed too, so either change may be the cause."]
    return ["It came with that change, so it is not blamed on the model."]


def _judge_notes(event: Event) -> list[str]:
    check = event.finding.figures.judge
    if why := event.finding.figures.unchecked_judge:
        return [f"The judge may be the cause, and was not checked: {UNCHECKED[why]}."]
    if not check:
        return []
    if not check.has_moved:
        return [f"The judge has not clearly moved. {_judge_check(check)}"]
    before, after = _change(event.finding.figures)
    model, judge = (points(one) for one in (after - before, check.after - check.before))
    parts = f"The model's part is {model} points, on like grades. The judge's is {judge}."
    return [f"{parts} {_judge_check(check)}"]


def _judge_check(check: RejudgedSample) -> str:
    return (
        f"Graded again, the {title_of(check.topic)} of {check.replies:,} of the baseline's replies "
        f"is {check.after:.1%}, where it was {check.before:.1%}."
    )


def _by_deployment(metric: str, figures: Figures) -> str:
    """As in: 11 of 16 failed on dep-b, 0 of 24 on dep-a. The best one is always named."""
    *worst, best = figures.deployments
    parts: list[str] = []
    for one in (*worst[: NAMED_DEPLOYMENTS - 1], best):
        if one.failed is None:
            measure = measure_named(metric, figures.measure or "")
            told = (
                measure.show(one.value) if parts else f"{measure.title} {measure.show(one.value)}"
            )
        else:
            verb = "" if parts else " refused" if metric == "refusals" else " failed"
            told = f"{one.failed} of {one.results}{verb}"
        parts.append(f"{told} on {_deployment(one.name)}")
    return ", ".join(parts)


def _deployment(name: str) -> str:
    """The start of a hash is enough to find it by."""
    return name[:12] if re.fullmatch("[0-9a-f]{32,}", name) else shorten(name, 40)


def _deployments(names: Sequence[str]) -> str:
    return ", ".join(map(_deployment, names[:NAMED_DEPLOYMENTS]))


def _edit(edit: Edit) -> str:
    if edit.cause == "judge":
        return f"the judge's version changed ({edit.before} -> {edit.after})"
    if not edit.settings:
        return "the prompt or a setting changed"
    *others, last = edit.settings
    if len(edit.settings) > NAMED_SETTINGS:
        others = others[: NAMED_SETTINGS - 1]
        last = f"{len(edit.settings) - len(others)} more settings"
    return f"{', '.join(others)} and {last} changed" if others else f"{last} changed"


def _headline(event: Event) -> str:
    metric, figures, title = event.metric, event.finding.figures, title_of(event.topic)
    match event.finding:
        case findings.RateChange(category):
            return _rate_change(title, figures, category)
        case findings.JudgeMoved() if check := figures.judge:
            way = "stricter" if check.after < check.before else "more lenient"
            by = f"{100 * abs(check.after - check.before):.1f} points of {title_of(check.topic)}"
            return f"the judge has become {way}, by {by} ({check.before:.1%} -> {check.after:.1%})"
        case findings.LaxJudges(names) if names:
            return f"the judge passes replies that must fail ({', '.join(names)})"
        case findings.LaxJudges():
            return "no judge passes replies that must fail any more"
        case findings.MagnitudeChange():
            return _level_change(figures)
        case findings.InputChange(cases, out_of, least, most):
            by = f"{least:+,} each" if least == most else f"{least:+,} to {most:+,}"
            return f"input tokens changed on {cases} of {count(out_of, 'unedited case')} ({by})"
        case findings.DefectRise(shares, pile):
            return _defect_share(shares[0], pile)
        case findings.Churn(lost, gained):
            moved = f"{count(lost, 'steady case')} got worse and {gained} better"
            return f"answers changed with no clear net drop: {moved}"
        case findings.Streak(cases, runs) if metric == "errors":
            return f"errors: {count(cases, 'case')} failed {runs} runs in a row"
        case findings.Streak(cases, runs):
            return f"{count(cases, 'case')} that always passed failed {runs} runs in a row"
        case findings.HighErrors(runs):
            share = f"{figures.after:.0%} of results failed or were not graded"
            return f"errors: {share}, over the last {runs} runs"
        case findings.OnFallback(replies, out_of, spares):
            where = f" ({_deployments(spares)})" if spares else ""
            return f"{replies} of {out_of} replies came from a fallback{where}"
        case findings.Recovery() as recovery:
            return _recovery(metric, recovery)
        case findings.LimitCrossed(name, value, limit, is_within):
            measure = measure_named(metric, name)
            side = "back within" if is_within else "below" if measure.worse == "lower" else "above"
            bound = f"{side} the limit of {measure.show(limit)}"
            return f"{measure.title} is {measure.show(value)}, {bound}"
        case findings.Unmeasured(runs, out_of):
            when = (
                f"{runs} runs in a row"
                if runs == out_of
                else f"in {runs} of the last {out_of} runs"
            )
            return f"could not be measured {when}"
        case findings.Gain():
            risen = title if metric == "score" else "accuracy"
            return f"{_rate_change(risen, figures, None)}, and that is the baseline now"
        case findings.Edited(edit):
            return _edit(edit)
        case findings.NoRoomToFall(level):
            return f"{title} is not watched: at {level:.1%}, it is too low for a drop to show"
        case findings.Settled(present):
            return _settled(present)
        case findings.NewCases(0, cases):
            return f"learning again: none of the {cases} cases is in the baseline"
        case findings.NewCases(paired, cases):
            return f"learning again: only {paired} of {cases} cases are in the baseline"
        case findings.EverNewCases(runs):
            return f"most cases are not watched: they were new in each of the last {runs} runs"
        case findings.CasesGone():
            return f"the cases that broke are no longer graded, so the {title} incident stays open"
        case findings.ScoreGone():
            return f"{title} is not watched: the same cases no longer have it"
        case findings.MeasureGone(name):
            lead = f"{title} closed, with no recovery seen: " if event.kind == "closed" else ""
            return f"{lead}{measure_named(metric, name).title} can no longer be measured"
        case findings.Overdue(length):
            return f"has had no measured run for {span(length)}"
        case findings.VersionChange():
            return f"served version changed: {figures.version_before} -> {figures.version_after}"
        case findings.NewPrice(price):
            return f"the price list changed: {rates_in_words(price)}"
        case findings.Reset("limit"):
            return f"the limit on {title} was removed"
        case findings.Reset(cause):
            return f"{title} closed: {RESETS[cause]}"
    return f"{title} is worse"


def _change(figures: Figures) -> tuple[float, float]:
    assert figures.before is not None and figures.after is not None
    return figures.before, figures.after


def _interval(figures: Figures, unit: float, style: str) -> str:
    """Of after minus before, as in `compare`. A figure that never varies has none to show."""
    if figures.low is None or figures.high is None or not unit:
        return ""
    low, high = (format(end / unit, style) for end in (figures.low, figures.high))
    return f", 95% interval {low} to {high}" if low != high else ""


def _rate_change(title: str, figures: Figures, category: str | None) -> str:
    before, after = _change(figures)
    return (
        f"{title}{_within(category)} {'rose' if after >= before else 'fell'} "
        f"{100 * abs(after - before):.1f} points "
        f"({before:.1%} -> {after:.1%}{_interval(figures, 0.01, '+z.1f')})"
    )


def _level_change(figures: Figures) -> str:
    measure, (before, after) = MEASURES[figures.measure or ""], _change(figures)
    by = f" {abs(after / before - 1):.0%}" if before else ""
    way = "rose" if after > before else "fell"
    sides = f"{measure.show(before)} -> {measure.show(after)}"
    return f"{measure.title} {way}{by} ({sides}{_interval(figures, before, '+z.0%')})"


def defect_words(name: str | None, pile: int | None) -> str:
    return f"exactly {pile:,} reasoning tokens" if name == defects.PILE else DEFECTS[name or ""]


def _defect_share(share: findings.DefectShare, pile: int | None) -> str:
    tally = f"{share.replies} of {share.out_of}; baseline {share.before:.1%}"
    return f"{share.after:.1%} of replies have {defect_words(share.defect, pile)} ({tally})"


def _input_notes(change: findings.InputChange) -> list[str]:
    if change.least == change.most and not change.only_longest:
        hint = "The same change in each case points to a hidden prompt or a new template."
    elif change.only_longest and change.most < 0:
        hint = "Only the longest prompts got shorter, which points to silent truncation."
    else:
        hint = "That points to a new tokenizer or template, or to other text in the prompt."
    examples = (
        f"{shorten(one.id, 40)} {one.before} -> {one.after}" for one in change.figures.examples
    )
    return [hint, f"Examples: {', '.join(examples)}."]


def _recovery(metric: str, recovery: findings.Recovery) -> str:
    if recovery.measure is None:
        return {
            "availability": "runs are being measured again",
            "fallback": "traffic has left the fallback",
            "defects": "defective replies are back at their usual level",
            "behaviour": "answers are like the baseline's again",
        }.get(metric, f"{metric} is back at its baseline")
    measure = measure_named(metric, recovery.measure)
    level, usual = measure.show(recovery.level), measure.show(recovery.usual)
    if metric == "errors":
        return f"errors are back at {level}"
    verb = "is back at" if measure.factor else "recovered to"
    return f"{measure.title}{_within(recovery.category)} {verb} {level} (baseline {usual})"


def _settled(present: Present | None) -> str:
    if not present:
        return "latency has stayed as it is for a week, and that is the baseline now"
    measure = MEASURES[present.measure]
    level = f"{measure.show(present.level)} (it was {measure.show(present.usual)})"
    return f"{measure.title} has settled at {level} for a week, and that is the baseline now"


def _within(category: str | None) -> str:
    return f" in {category}" if category else ""


def _token_notes(figures: Figures) -> list[str]:
    changes = {"Reasoning": figures.reasoning_tokens_change, "Output": figures.output_tokens_change}
    for name, change in changes.items():
        if change is not None and abs(change) >= NOTABLE_CHANGE:
            return [f"{name} tokens {change:+.0%}."]
    return []


def _explained_by_length(figures: Figures) -> list[str]:
    longer, (before, after) = figures.output_tokens_change, _change(figures)
    grows_with_length = MEASURES[figures.measure or ""].source in ("latency_ms", "cost_usd")
    if not grows_with_length or longer is None or not before:
        return []
    if longer >= 0.6 * (after / before - 1):
        return [f"Explained by longer replies: output tokens {longer:+.0%}."]
    if longer >= NOTABLE_CHANGE:
        return [f"Partly explained by longer replies: output tokens {longer:+.0%}."]
    return ["Replies are no longer than they were."]
