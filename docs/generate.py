"""Writes the reference pages that come from the code. Run it as `make docs`.

A key's or a grader's words are its docstring, and a command's are its help.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from monitor.cli.help import TASKS
from monitor.cli.main import app
from monitor.config.model import ConfigFile
from monitor.config.section import SECONDS
from monitor.config.settings import Settings
from monitor.graders.base import Grader
from monitor.graders.registry import GRADERS

FOLDER = Path(__file__).parent / "reference"
MARK = "<!-- `make docs` writes this page from the code. -->"
KEY_COLUMNS = ("Key", "Default", "Meaning")
REFUSED_OPTIONS = {"no_worse": ("scale", "threshold")}  # which it inherits from the judge
SHARED_OPTIONS = ("config", "as_json")

CONFIG_INTRO = """\
These are all the keys of `driftbell.yaml`, and all the variables.
[The config file](config-file.md) explains durations, `${NAME}`, schedules and secrets."""
COMMANDS_INTRO = """\
A command that reads the config or the database takes `--config FILE`. `--json` prints one JSON
document on stdout. Commands that only read history need no API keys. They need no config either,
if `DRIFTBELL_DATABASE_URL` is set or `driftbell.db` is in the working folder.

| Exit code | Meaning |
|---|---|
| 0 | No regression is open. |
| 1 | There is a regression, or B is `unsafe` with `--margin`. |
| 2 | The usage, the config or an input is wrong. |
| 3 | Too little could be measured or compared, or B is `undecided` with `--margin`. |"""
GRADERS_INTRO = """\
Write a grader as its name, or as `{type: NAME, ...options}`. [Grading](grading.md) has the finer
rules, and shows how to write your own."""

Model = type[BaseModel]


def pages() -> dict[Path, str]:
    parts = {"config": config_page(), "commands": commands_page(), "graders": graders_page()}
    return {FOLDER / f"{name}.md": "\n\n".join([MARK, *one]) + "\n" for name, one in parts.items()}


def config_page() -> Iterator[str]:
    titles = sections(ConfigFile, "", {})
    yield from ("# Config keys", CONFIG_INTRO)
    for model, title in titles.items():
        yield f"## `{title}`" if title else "## The top level"
        yield from paragraphs(model)
        yield table(KEY_COLUMNS, key_rows(model, model.model_fields, titles))
    yield from ("## Variables", *paragraphs(Settings))
    rows = key_rows(Settings, Settings.model_fields, {})
    named = [(f"`DRIFTBELL_{key.strip('`').upper()}`", *rest) for key, *rest in rows]
    yield table(("Variable", *KEY_COLUMNS[1:]), named)


def sections(model: Model, path: str, titles: dict[Model, str]) -> dict[Model, str]:
    """Each kind of section once, under the first path that leads to it."""
    kind = model.model_fields.get("type")
    titles[model] = f"{path}: {{type: {get_args(kind.annotation)[0]}}}" if kind else path
    for name, field in model.model_fields.items():
        key = f"{name}.NAME" if get_origin(field.annotation) is dict else name
        for inner in models_in(field.annotation):
            if inner not in titles:
                sections(inner, key, titles)
    return titles


def graders_page() -> Iterator[str]:
    yield from ("# Graders", GRADERS_INTRO, *paragraphs(Grader))
    yield "Every grader takes these options."
    columns = ("Option", *KEY_COLUMNS[1:])
    yield table(columns, key_rows(Grader, Grader.model_fields, {}))
    for name, grader in GRADERS.items():
        yield from (f"## `{name}`", *paragraphs(grader))
        left_out = {*Grader.model_fields, *REFUSED_OPTIONS.get(name, ())}
        if own := grader.model_fields.keys() - left_out:
            yield table(columns, key_rows(grader, own, {}))


def commands_page() -> Iterator[str]:
    yield from ("# Commands", COMMANDS_INTRO)
    commands = typer.main.get_command(app).commands
    for task, names in TASKS.items():
        yield f"## {task}"
        for name in names:
            yield from command_parts(name, commands[name])


def command_parts(name: str, command: Any) -> Iterator[str]:
    if inner := getattr(command, "commands", None):
        for word, one in inner.items():
            yield from command_parts(f"{name} {word}", one)
        return
    context = typer.Context(command)
    own = [one for one in command.params if one.name not in SHARED_OPTIONS]
    arguments = [one for one in own if one.param_type_name == "argument"]
    usage = ["driftbell", name, *map(argument_usage, arguments)]
    if any(one.name == "as_json" for one in command.params):
        usage.append("[--json]")
    yield from (f"### `{name}`", f"`{' '.join(usage)}`", command.help)
    rows = [(f"`{argument_usage(one)}`", one.help) for one in arguments]
    for option in (one for one in own if one not in arguments):
        written, meaning = option.get_help_record(context)
        rows.append((f"`{written}`", " ".join(meaning.split())))
    if rows:
        yield table(("Argument", "Meaning"), rows)


def argument_usage(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()).strip("[].")
    name += "..." if argument.nargs == -1 else ""
    return name if argument.required else f"[{name}]"


def key_rows(
    model: Model, names: Iterable[str], titles: dict[Model, str]
) -> list[tuple[str, str, str]]:
    words, rows = docstrings(model), []
    # A `type` stands in the title. Any other key without a docstring is an error.
    for name in sorted(set(names) - {"type"}, key=list(words).index):
        field = model.model_fields[name]
        links = [link(titles[inner]) for inner in models_in(field.annotation)]
        meaning = [words[name], allowed(field), f"See {', '.join(links)}." if links else ""]
        rows.append((f"`{field.alias or name}`", default(field), " ".join(filter(None, meaning))))
    return rows


def docstrings(model: Model) -> dict[str, str]:
    """Of the fields, its own first. pydantic could read them, but would do so at every start."""
    found = {}
    for parent in model.__mro__:
        if parent.__module__.startswith("monitor."):
            for field, after in pairwise(ast.parse(inspect.getsource(parent)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found.setdefault(field.target.id, " ".join(after.value.value.split()))
    return found


def paragraphs(model: Model) -> list[str]:
    return [inspect.cleandoc(model.__doc__)] if model.__doc__ else []


def within(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in get_args(annotation):
        yield from within(part)


def models_in(annotation: Any) -> list[Model]:
    return [
        one for one in within(annotation) if inspect.isclass(one) and issubclass(one, BaseModel)
    ]


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if field.default_factory or value in (None, "", ()) or isinstance(value, BaseModel):
        return ""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        unit = next(unit for unit in reversed(SECONDS) if seconds % SECONDS[unit] == 0)
        return f"`{seconds / SECONDS[unit]:g}{unit}`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def allowed(field: FieldInfo) -> str:
    for one in within(field.annotation):
        if get_origin(one) is Literal:
            listed = ", ".join(f"`{value}`" for value in get_args(one))
            is_mapping = get_origin(field.annotation) is dict
            return f"Its keys may be {listed}." if is_mapping else f"It is one of {listed}."
    least = next((rule.ge for rule in field.metadata if hasattr(rule, "ge")), None)
    most = next((rule.le for rule in field.metadata if hasattr(rule, "le")), None)
    if most is None:
        return ""
    return f"It is at most {most:,}." if least is None else f"It is from {least:,} to {most:,}."


def link(title: str) -> str:
    return f"[`{title}`](#{anchor(title)})"


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
