"""Writing a starter config."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigOption, JsonOption
from monitor.errors import InputError, suggest
from monitor.terminal import print_json, say

if TYPE_CHECKING:
    from monitor.endpoints.presets import ApplicationPreset, Preset

app = typer.Typer()

STARTER = """\
endpoints:
  main:
{endpoint}
monitors:
  {name}:
    endpoint: main
{evalset}
    schedule: every 6h      # or cron, such as "0 */6 * * *"
    # params: {{max_tokens: 4096}}

alerts:                     # Apprise URLs: Slack, mail, PagerDuty, webhooks and more
  # ops: {{url: "${{SLACK_URL}}"}}
"""
CORE = "    evalset: builtin:core   # or your own file; see `driftbell evalset list`"
BUDGET = "budget: {daily_usd: 10, monthly_usd: 150}"
PROBE = "probe: {every: 10m}     # a few small requests between runs, to see a change in minutes"
PLACEHOLDER = re.compile(r"\b(?:RESOURCE|TENANT|CLIENT_ID|PROJECT|MODEL|HOST|PROGRAM)\b")


@app.command()
def init(
    provider: Annotated[
        str | None,
        typer.Option(
            help="openai (the default), azure, azure-entra, anthropic, gemini, bedrock, vertex, "
            "vertex-claude, kimi, deepseek, openrouter, groq, litellm, vllm, ollama or llama.cpp; "
            "http or command for your own application.",
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Instead of the provider's example.")] = None,
    base_url: Annotated[
        str | None, typer.Option("--base-url", "--url", help="Instead of the provider's own.")
    ] = None,
    command: Annotated[
        str | None, typer.Option(help="The program and its arguments, for the command provider.")
    ] = None,
    evalset: Annotated[
        Path | None, typer.Option(help="Your own file of cases, instead of builtin:core.")
    ] = None,
    grader: Annotated[
        str | None, typer.Option(help="For those cases, such as no_worse, f1 or contains.")
    ] = None,
    judge_provider: Annotated[
        str | None, typer.Option(help="The judge's provider. [default: the monitored one]")
    ] = None,
    judge_model: Annotated[
        str | None, typer.Option(help="The judge's or the embeddings' model.")
    ] = None,
    judge_url: Annotated[str | None, typer.Option(help="The judge's base URL.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a starter driftbell.yaml."""
    import os

    from monitor.cli.opening import write_file
    from monitor.config.settings import CONFIG_NAME
    from monitor.endpoints.chat import embeddings
    from monitor.endpoints.presets import Preset

    preset = _preset(provider, base_url)
    path = config or Path(os.environ.get("DRIFTBELL_CONFIG") or CONFIG_NAME)
    if path.exists() and not force:
        raise InputError("the file exists; replace it with --force", path)
    if command is not None and provider != "command":
        raise InputError("--command needs --provider command")
    if base_url and provider == "command":
        raise InputError("a program has no address; name it with --command")
    key = extra = None
    if isinstance(preset, Preset):
        lines, key, extra = _model_lines(preset, base_url, model), preset.key_variable, preset.extra
    else:
        lines = _application_lines(preset, base_url or _words(command), model)
    endpoints, keys, extras = _indented([*lines, PROBE]), [key], [extra]
    if grader and not evalset:
        raise InputError("--grader needs --evalset, the file of your cases")
    is_judged = _is_judge(grader)
    if is_judged:
        if grader == "similarity" and not judge_model:
            raise InputError("similarity needs --judge-model, a model for embeddings")
        if isinstance(preset, Preset) and not judge_provider and not judge_url:
            judge_provider, judge_url, judge_model = provider, base_url, judge_model or model
        if not isinstance(judge := _preset(judge_provider, judge_url), Preset):
            raise InputError("--judge-provider should name a provider of models")
        if grader == "similarity" and judge.api not in embeddings.APIS:
            raise InputError("similarity needs a --judge-provider with an OpenAI-style /embeddings")
        judge_lines = _model_lines(judge, judge_url, judge_model)
        endpoints += f"  judge:\n{_indented(judge_lines)}"
        lines, keys, extras = lines + judge_lines, [key, judge.key_variable], [extra, judge.extra]
    elif judge_provider or judge_model or judge_url:
        raise InputError("a judge needs --evalset and --grader no_worse, judge or similarity")
    name, cases, is_answered = "core", CORE, True
    if evalset:
        name = re.sub(r"[^A-Za-z0-9]+", "-", evalset.stem).strip("-")[:40] or "cases"
        cases, is_answered = _own_set(evalset, path.parent, grader, is_judged)
    is_plain = re.fullmatch(r"(?!(yes|no|on|off|true|false|null)$)[a-z].*", name, re.I)
    key_text = name if is_plain else json.dumps(name)
    write_file(path, STARTER.format(endpoint=endpoints, name=key_text, evalset=cases))
    blanks = PLACEHOLDER.findall("\n".join(line for line in lines if not line.startswith("#")))
    if as_json:
        written = {"config": str(path), "monitor": name}
        return print_json(written | {"key_variable": key, "fill_in": blanks})
    steps = []
    if blanks:
        steps.append(f"fill in {', '.join(blanks)} in the file")
    steps += [f"pip install 'driftbell[{one}]'" for one in dict.fromkeys(extras) if one]
    steps += [f"export {one}=...   (or put it in .env)" for one in dict.fromkeys(keys) if one]
    if not is_answered:
        target = f"{shlex.quote(str(evalset))} --force" if _is_jsonl(evalset) else "FILE.jsonl"
        steps += [f"driftbell evalset record {name} -o {target}   gets the expected answers"]
    steps += ["driftbell check     tries a few cases and estimates the cost"]
    steps += ["driftbell serve     runs the schedule, the probe, alerts and the dashboard"]
    return say("\n  ".join([f"Wrote {path}. Add an alert channel to it. Then:", *steps]))


def _preset(provider: str | None, base_url: str | None) -> "Preset | ApplicationPreset":
    from dataclasses import replace

    from monitor.endpoints.presets import PRESETS

    if provider is not None and provider not in PRESETS:
        raise InputError(f"there is no provider '{provider}'{suggest(provider, PRESETS)}")
    preset = PRESETS[provider or "openai"]
    # An unknown server, and nearly all of them speak Chat.
    return replace(preset, api="openai") if base_url and provider is None else preset


def _indented(lines: list[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)


def _is_jsonl(path: Path | None) -> bool:
    return path is not None and path.suffix == ".jsonl"


def _is_judge(grader: str | None) -> bool:
    from monitor.graders.registry import GRADERS
    from monitor.graders.remote import Remote

    if grader and grader not in GRADERS:
        raise InputError(f"there is no grader '{grader}'{suggest(grader, GRADERS)}")
    return grader is not None and issubclass(GRADERS[grader], Remote)


def _own_set(file: Path, folder: Path, grader: str | None, is_judged: bool) -> tuple[str, bool]:
    """The monitor's `evalset` key, and whether the cases have what they are graded against."""
    import os

    from monitor.cases.load import load_evalset
    from monitor.config.evalset import EvalSetSpec

    place = json.dumps(os.path.relpath(file, folder), ensure_ascii=False)
    if grader is None:
        load_evalset(str(file), Path())
        return f"    evalset: {place}", True
    spec = {"type": grader, "endpoint": "judge"} if is_judged else {"type": grader}
    evalset = load_evalset(EvalSetSpec(cases=str(file), grader=spec), Path())
    written = ", ".join(f"{key}: {value}" for key, value in spec.items())
    is_answered = not evalset.lacking_references()
    return f"    evalset:\n      cases: {place}\n      grader: {{{written}}}", is_answered


def _model_lines(preset: "Preset", base_url: str | None, model: str | None) -> list[str]:
    from monitor.config.endpoint import EndpointConfig
    from monitor.config.yaml_file import YamlFile
    from monitor.endpoints.prices import is_priced

    given = {"base_url": base_url or preset.base_url, "model": model or preset.model}
    endpoint = YamlFile("the options", given | {"api": preset.api}).validate(EndpointConfig)
    lines = [f"api: {preset.api}", *(f"{name}: {json.dumps(text)}" for name, text in given.items())]
    key = preset.key_variable
    if preset.auth:
        lines += preset.auth
    elif key:
        lines.append(f"api_key: ${{{key}{':-' if base_url else ''}}}")
    else:
        lines += ["# api_key: ${API_KEY}   # if the server asks for one", "concurrency: 2"]
    lines += [f"# {note}" for note in preset.notes]
    if (key or preset.auth) and is_priced(endpoint):
        return [*lines, BUDGET]
    return [
        *lines,
        "# A budget needs a price, in USD per million tokens:",
        "# price: {input: 3, output: 15}",
        f"# {BUDGET}",
    ]


def _application_lines(
    preset: "ApplicationPreset", target: str | list[str] | None, model: str | None
) -> list[str]:
    import yaml

    from monitor.config.endpoint import EndpointConfig
    from monitor.config.yaml_file import YamlFile

    lines = [
        f"api: {preset.api}",
        f"{preset.key}: {json.dumps(target or preset.example, ensure_ascii=False)}",
    ]
    if model:
        lines.append(f"model: {json.dumps(model)}")
    lines += [*preset.lines, "concurrency: 2"]
    YamlFile("the options", yaml.safe_load("\n".join(lines))).validate(EndpointConfig)
    return lines


def _words(command: str | None) -> list[str]:
    try:
        return shlex.split(command or "")
    except ValueError as error:
        raise InputError(f"--command: {str(error).lower()}") from None
