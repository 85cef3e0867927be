"""Making a set for open-ended prompts, from a request log or from a monitor's replies."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption, MonitorArgument, RevealOption
from monitor.errors import CannotMeasureError, InputError
from monitor.formats import count
from monitor.terminal import note, print_json, say

app = typer.Typer()

FileOption = Annotated[Path, typer.Option("--output", "-o", help="The JSON Lines file to write.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]


@app.command()
def sample(
    source: Annotated[str, typer.Argument(metavar="LOG", help="A log, traces or an eval set.")],
    output: FileOption,
    size: Annotated[int, typer.Option("--size", "-n", min=1, help="At most this many.")] = 100,
    seed: Annotated[int, typer.Option(help="Another number draws another sample.")] = 0,
    reveal: RevealOption = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a random sample of a request log or of traces, without duplicates."""
    from monitor.cases import questions
    from monitor.domain.values import is_empty

    _check_output(output, force)
    evalset = questions.load_questions(source, Path())
    if output.resolve() in [file.resolve() for file in evalset.files]:
        raise InputError("the sample would replace its source; choose another --output", output)
    visible = [case for case in evalset.cases if reveal or not case.blind]
    if not visible:
        raise InputError("every case is blind; --reveal writes them")
    unique = questions.distinct(visible)
    answered = [case for case in unique if not is_empty(case.expected)]
    chosen = questions.sample(answered or unique, size, seed)
    questions.write_cases(output, chosen)
    left_out = {
        "duplicates": len(visible) - len(unique),
        "unanswered": len(unique) - len(answered or unique),
        "blind": len(evalset.cases) - len(visible),
        "unusable": sum(evalset.left_out.values()),
    }
    if not answered:
        unread = ", ".join(f"'{name}'" for name in evalset.unused_fields)
        advice = (
            f"if one of {unread} holds it, name it in an evalset.yaml, or else " if unread else ""
        )
        note(f"warning: no case has a reference answer; {advice}use `driftbell evalset record`")
    if as_json:
        written = {"file": str(output), "read": len(evalset.cases), "cases": len(chosen)}
        return print_json(written | left_out)
    say(f"Wrote {count(len(chosen), 'case')} of {len(evalset.cases):,} to {output}.")
    if any(left_out.values()):
        say(f"Left out: {', '.join(f'{why} {n:,}' for why, n in left_out.items() if n)}.")
    return say(f"To monitor them: driftbell init --evalset {output} --grader no_worse")


@app.command()
def record(
    monitor: MonitorArgument,
    output: FileOption,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ask every case now, instead of using the latest run.")
    ] = False,
    reveal: RevealOption = False,
    force: ForceOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a monitor's cases with its latest replies as their expected answers."""
    from monitor.asking.plan import Planner
    from monitor.cases.questions import write_cases
    from monitor.config.load import load_config
    from monitor.endpoints.application.templates import Templates
    from monitor.running import references

    _check_output(output, force)
    plan = Planner().plan(load_config(config), monitor, graded=False)
    made = references.record(plan, fresh=fresh, reveal=reveal)
    for reason in dict.fromkeys(made.skipped.values()):
        names = [case for case, own in made.skipped.items() if own == reason]
        note(f"warning: skipped {', '.join(names)}: {reason}")
    if made.problem or (made.asked and not made.cases):
        if not made.cases:
            raise CannotMeasureError(f"nothing was written: {made.problem or 'no reply is fit'}")
        note(f"warning: the asking stopped early: {made.problem}")
    if not made.cases:
        raise InputError(f"{monitor} has no reply to record; run it, or ask now with --fresh")
    if made.skipped and output.resolve() in [file.resolve() for file in plan.evalset.files]:
        # The skipped prompts would be lost with the old file, and the replies are paid for.
        output = _beside(output)
        note(f"warning: the set's own file is kept for its skipped cases; writing {output}")
    sent = Templates(plan.endpoint).case_fields if plan.endpoint.is_application else ()
    write_cases(output, made.cases, sent)
    if made.graded_wrong:
        note(f"warning: recorded, though graded as wrong: {', '.join(made.graded_wrong)}")
    if blind := sum(case.blind for case in made.cases):
        note(f"warning: the file shows {count(blind, 'blind case')}, and does not mark them")
    if as_json:
        skipped = [{"case": case, "reason": reason} for case, reason in made.skipped.items()]
        written = {"file": str(output), "cases": len(made.cases), "run": made.run}
        found = {"asked": made.asked, "skipped": skipped, "graded_wrong": made.graded_wrong}
        return print_json(written | found)
    sources = [f"run {made.run}"] if made.run else []
    if made.asked:
        sources.append(f"{count(made.asked, 'case')} asked now")
    say(f"Wrote {count(len(made.cases), 'case')} to {output}, from {' and '.join(sources)}.")
    say("Read the replies, since they become the standard. The prompts are whole, so in a monitor")
    say("use no `prompt`, `system` or `fields`, only:")
    say(f"  evalset: {{cases: {output}, grader: {{type: no_worse, endpoint: JUDGE}}}}")
    return say("For a score, use `grader: f1` or `grader: {type: similarity, endpoint: NAME}`.")


def _check_output(output: Path, force: bool) -> None:
    if output.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise InputError("the file is written as JSON Lines, so end its name in .jsonl", output)
    if output.exists() and not force:
        raise InputError("the file exists; replace it with --force", output)


def _beside(path: Path) -> Path:
    while path.exists():
        path = path.with_stem(f"{path.stem}-recorded")
    return path
