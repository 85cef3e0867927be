"""Describing and generating eval sets."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import ConfigOption, JsonOption, RevealOption
from monitor.domain.case import Case
from monitor.domain.message import Image, Message, Text
from monitor.errors import InputError
from monitor.formats import count, dollars, shorten
from monitor.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.cases.evalset import EvalSet
    from monitor.config.endpoint import EndpointConfig

app = typer.Typer()
group = typer.Typer(help="List, inspect and generate eval sets.", no_args_is_help=True)
app.add_typer(group, name="evalset")

CHARACTERS_PER_TOKEN = 3.5
EXAMPLE_USD_PER_MILLION = 3


@group.command("list")
def list_sets(as_json: JsonOption = False) -> None:
    """The built-in sets, with their size and pin."""
    from monitor.cases.load import BUILTIN, builtin_names, load_evalset

    sets = [_describe(load_evalset(BUILTIN + name, Path())) for name in builtin_names()]
    if as_json:
        return print_json(sets)
    cost = f">Input at ${EXAMPLE_USD_PER_MILLION}/M"
    rows = [
        (one["name"], one["cases"], f"{one['input_tokens']:,}", _cost(one), one["pin"])
        for one in sets
    ]
    return print_table(("Set", ">Cases", ">Input tokens, about", cost, "Pin"), rows)


@group.command()
def show(
    source: Annotated[str, typer.Argument(help="A built-in set, a file, a folder or a monitor.")],
    cases: Annotated[bool, typer.Option("--cases", help="List the cases too.")] = False,
    reveal: RevealOption = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a set, check it, and print its pin."""
    from monitor.planning.audit import audit

    evalset, endpoint = _find(source, config)
    found = audit(evalset).sent_to(endpoint) if endpoint else audit(evalset)
    about = _describe(evalset) | {"audit": found, "warnings": found.warnings}
    listed = [
        {"id": case.id, "hash": case.hash, "category": case.category, "blind": case.blind}
        | {
            name: getattr(case, name) if reveal or not case.blind else None
            for name in ("messages", "expected", "graders")
        }
        for case in (evalset.cases if cases else ())
    ]
    if as_json:
        print_json(about | ({"items": listed} if cases else {}))
    else:
        _print(evalset, about, listed)
        if found.sampling:
            say(found.sampling)
    for warning in found.warnings:
        note(f"warning: {warning}")


def _print(evalset: "EvalSet", about: dict[str, Any], listed: list[dict[str, Any]]) -> None:
    say(f"{evalset.name}: {count(about['cases'], 'case')}, {about['blind']} blind")
    say(f"{evalset.description}\npin: {evalset.pin}".lstrip())
    say(f"Graders: {', '.join(about['graders'])}")
    say(
        f"About {about['input_tokens']:,} input tokens a run, which is {_cost(about)} "
        f"at ${EXAMPLE_USD_PER_MILLION} per million.\n"
    )
    if about["categories"]:
        print_table(("Category", ">Cases"), about["categories"].items())
    if listed:
        print_table(("Case", "Category", "Input", "Expected"), map(_case_row, listed))


@group.command()
def generate(
    name: Annotated[str, typer.Argument(help="The built-in set to make anew.")],
    seed: Annotated[int, typer.Option(help="Any number. Keep it private.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder. [default: NAME-SEED]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a private set that no model has seen."""
    import yaml

    from monitor.cases import generators
    from monitor.cases.load import BUILTIN, load_evalset
    from monitor.config.yaml_file import read_yaml
    from monitor.packaged import EVALSETS

    name = name.removeprefix(BUILTIN)
    lines = "".join(json.dumps(case) + "\n" for case in generators.generate(name, seed))
    folder = output or Path(f"{name}-{seed}")
    described = read_yaml(EVALSETS / name / "evalset.yaml").data
    spec = {key: value for key, value in described.items() if key not in ("generate", "pin")}
    if taken := [file for file in ("cases.jsonl", "evalset.yaml") if (folder / file).exists()]:
        raise InputError("the file exists; choose another folder with --output", folder / taken[0])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cases.jsonl").write_text(lines)
        (folder / "evalset.yaml").write_text(yaml.safe_dump(spec | {"cases": "cases.jsonl"}))
    except OSError as error:
        raise InputError(f"cannot write here: {error.strerror}", folder) from None
    about = _describe(load_evalset(str(folder), Path()))
    if as_json:
        return print_json(about)
    say(f"Wrote {count(about['cases'], 'case')}. In a monitor, use:")
    return say(f"  evalset: {folder}\n  pin: {about['pin']}")


def _find(source: str, config_path: Path | None) -> "tuple[EvalSet, EndpointConfig | None]":
    """The set, and its endpoint if `source` is a monitor."""
    from monitor.cases.load import BUILTIN, builtin_names, load_evalset
    from monitor.config.load import has_config, load_config
    from monitor.config.settings import load_settings

    if not source.startswith(BUILTIN) and not Path(source).exists():
        if has_config(load_settings(config_path)):
            config = load_config(config_path)
            if source in config.monitors:
                monitor = config.endpoint_monitor(source)
                endpoint = config.endpoints.get(monitor.endpoint)
                return load_evalset(monitor.evalset, config.folder), endpoint
        if source in builtin_names():
            source = BUILTIN + source
    return load_evalset(source, Path()), None


def _describe(evalset: "EvalSet") -> dict[str, Any]:
    characters = sum(map(_characters, evalset.cases))
    return {
        "name": evalset.name,
        "description": evalset.description,
        "pin": evalset.pin,
        "encoding": (evalset.encoding or "utf-8").removesuffix("-sig"),
        "cases": len(evalset.cases),
        "blind": sum(case.blind for case in evalset.cases),
        "categories": Counter(case.category for case in evalset.cases if case.category),
        "graders": sorted({spec["type"] for case in evalset.cases for spec in case.graders}),
        "input_tokens": round(characters / CHARACTERS_PER_TOKEN),
    }


def _characters(case: Case) -> int:
    """Without images, whose bytes say little about their tokens."""
    parts = (part for turn in case.messages for part in Message.from_chat(turn).content)
    images = sum(len(part.url) for part in parts if isinstance(part, Image))
    return len(str((case.messages, case.tools))) - images


def _cost(about: dict[str, Any]) -> str:
    return dollars(about["input_tokens"] * EXAMPLE_USD_PER_MILLION / 1e6)


def _shown(turn: dict[str, Any]) -> str:
    shown = []
    for part in Message.from_chat(turn).content:
        if isinstance(part, Text):
            shown.append(part.text)
        elif isinstance(part, Image):
            shown.append("(image)")
        else:
            shown.append("(attachment)")
    return " ".join(shown)


def _case_row(case: dict[str, Any]) -> tuple[Any, ...]:
    if case["messages"] is None:
        return case["id"], case["category"], "(blind)", None
    expected = None if case["expected"] is None else shorten(str(case["expected"]), 30)
    question = shorten(_shown(case["messages"][-1]), 70)
    return case["id"], case["category"], question, expected
