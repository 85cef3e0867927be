"""Finding an eval set by name or path, and reading it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from monitor.cases.build import CaseBuilder, header_names
from monitor.cases.evalset import EvalSet
from monitor.cases.promptfoo_config import read_suite
from monitor.cases.prompts import variables_in
from monitor.cases.records import YAML_SUFFIXES, read_records
from monitor.cases.tables import Header
from monitor.cases.tool_results import check_offered, read_results
from monitor.config.evalset import EvalSetSpec
from monitor.config.yaml_file import YamlFile, read_yaml
from monitor.domain.hashes import pin_of
from monitor.domain.values import RawCase
from monitor.errors import InputError, suggest
from monitor.files import files_read, format_of
from monitor.graders.registry import Registry
from monitor.packaged import EVALSETS

BUILTIN = "builtin:"
SPEC_NAMES = ("evalset.yaml", "evalset.yml")


def builtin_names() -> list[str]:
    return sorted(path.parent.name for path in EVALSETS.glob("*/evalset.yaml"))


def load_evalset(source: str | EvalSetSpec, folder: Path) -> EvalSet:
    """An error with no file is about `source` itself; the caller knows where that was written."""
    with files_read() as files:
        return replace(_find_and_load(source, folder), files=files)


def _find_and_load(source: str | EvalSetSpec, folder: Path) -> EvalSet:
    if isinstance(source, EvalSetSpec):
        return _load(source, folder, source.cases or "generated")
    if source.startswith(BUILTIN):
        name = source.removeprefix(BUILTIN).strip()
        if name not in builtin_names():
            raise InputError(f"there is no built-in set '{name}'{suggest(name, builtin_names())}")
        return _load_described(read_yaml(EVALSETS / name / SPEC_NAMES[0]), source)
    path = folder / Path(source).expanduser()
    if path.is_dir():
        path = next((path / name for name in SPEC_NAMES if (path / name).is_file()), path)
        if path.is_dir():
            raise InputError(f"the folder {path} holds no {SPEC_NAMES[0]}")
    if described := _as_description(path):
        return _load_described(described, source)
    return _load(EvalSetSpec(cases=source), folder, source)


def check_pin(evalset: EvalSet, pin: str | None) -> None:
    if pin is not None and pin.strip().removeprefix("sha256:") != evalset.pin.partition(":")[2]:
        raise InputError(
            f"the eval set has changed: its pin is now {evalset.pin}; "
            "restore the set, or write that as its `pin`. If you corrected answers or graders, "
            "`driftbell regrade MONITOR` will then mend the history",
            keys=("pin",),
        )


def key_at_fault(error: InputError) -> str:
    """For an error with no file: the key of the set's description that it is about."""
    return str(error.keys[0]) if error.keys else "cases"


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.keys = (key,)
        raise


def _as_description(path: Path) -> YamlFile | None:
    """The file as an evalset.yaml, unless it holds the cases themselves."""
    if path.name in SPEC_NAMES:
        return read_yaml(path)
    if format_of(path) not in YAML_SUFFIXES or not path.is_file() or path.stat().st_size > 1e5:
        return None
    try:
        file = read_yaml(path)
    except InputError:
        return None  # the reader of cases will say what is wrong
    keys = file.data if isinstance(file.data, dict) else {}
    return file if isinstance(keys.get("cases"), str) or "generate" in keys else None


def _load_described(file: YamlFile, name: str) -> EvalSet:
    path = Path(file.path)
    if isinstance(file.data, dict) and isinstance(file.data.get("cases"), list):
        # The cases stand in the same file, which has just been read as UTF-8.
        file.data |= {"cases": path.name, "encoding": None}
    try:
        return _load(file.validate(EvalSetSpec), path.parent, name)
    except InputError as error:
        if error.file:
            raise
        raise file.error([key_at_fault(error)], error.cause) from None


def _load(spec: EvalSetSpec, folder: Path, name: str) -> EvalSet:
    registry = Registry(folder)
    if spec.grader is not None:
        with _about("grader"):
            registry.checks(spec.grader)
    with _about("tool_results"):
        read_results(spec.tool_results)
    place: Path | str
    suite = None
    if spec.generate:
        from monitor.cases.generators import generate

        place = f"the generator '{spec.generate.name}'"
        with _about("generate"):
            made = generate(spec.generate.name, spec.generate.seed)
        records = [RawCase(line, values) for line, values in enumerate(made, 1)]
    else:
        place = folder / Path(spec.cases or "").expanduser()
        if not place.is_file():
            beside = [path.name for path in place.parent.glob("*.*")]
            hint = suggest(place.name, beside + [BUILTIN + one for one in builtin_names()])
            raise InputError(f"there is no file {place}{hint if 'mean' in hint else ''}")
        if suite := read_suite(place, spec):
            records = suite.records
        else:
            needs_known = spec.prompt is None or bool(variables_in(spec))
            header = Header(header_names(spec), spec.columns, needs_known)
            records = read_records(place, header, spec.encoding)
    builder = CaseBuilder(
        spec, registry, place, place.parent if isinstance(place, Path) else folder
    )
    cases = builder.build(records)
    with _about("tool_results"):
        offered = sorted({tool["name"] for case in cases for tool in case.tools})
        check_offered(spec.tool_results, offered, "any case")
    template = spec.model_dump(include={"prompt", "system", "chunk_budget"}, exclude_defaults=True)
    if suite:
        template = {"prompt": suite.prompt}
        cases = tuple(
            replace(case, messages=test.messages, fields=test.variables)
            for case, test in zip(cases, suite.tests, strict=True)
        )
    pin = pin_of(case.hash for case in cases)
    evalset = EvalSet(
        name,
        cases,
        pin,
        template,
        builder.graders,
        spec.description,
        spec.encoding,
        unused_fields=dict(builder.unused_fields),
        left_out=dict(builder.left_out.counts),
    )
    check_pin(evalset, spec.pin)
    return evalset
