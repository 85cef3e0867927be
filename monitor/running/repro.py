"""Rebuilding the request behind a stored result, as a command to hand to a vendor."""

import json
import re
from dataclasses import replace
from datetime import datetime

from pydantic import computed_field

from monitor import __version__
from monitor.asking.plan import Plan, Planner
from monitor.config.endpoint import EndpointConfig
from monitor.config.load import Config
from monitor.domain.attachments import without_attachments
from monitor.domain.case import Case
from monitor.domain.record import Record
from monitor.domain.request import Request, with_defaults
from monitor.domain.result import Result
from monitor.domain.run import Run
from monitor.endpoints.errors import WRONG_SHAPE
from monitor.endpoints.repro import shell
from monitor.endpoints.repro.command import command_for
from monitor.endpoints.repro.variables import Variables
from monitor.errors import ConflictError, InputError, NotFoundError, suggest
from monitor.formats import iso
from monitor.store import results, runs
from monitor.store.database import Connection

ATTACHMENT = re.compile(r'"\[[\w.+/-]+, [\d,]+ bytes, [0-9a-f]{8}\]"')  # as it is stored


class BlindCaseError(InputError):
    def __init__(self, case: str) -> None:
        super().__init__(f"'{case}' is a blind case; add --reveal to print its request")


class Repro(Record):
    run: str
    monitor: str
    case: str
    repeat: int
    blind: bool
    endpoint: str
    model: str | None
    request_id: str | None
    started_at: datetime | None  # of the run, since a request's own time is not stored
    finished_at: datetime | None
    served_model: str | None
    fingerprint: str | None
    variables: dict[str, str]  # what each stands for
    caveats: list[str]  # how the command may differ from what was sent
    command: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def script(self) -> str:
        """The command below its comments."""
        times = " to ".join(iso(time) for time in (self.started_at, self.finished_at) if time)
        repeat = f", repeat {self.repeat + 1}" if self.repeat else ""
        lines = [
            f"Run {self.run} of {self.monitor}, case {self.case}{repeat}",
            f"Request id: {self.request_id or 'none was given'}",
            f"Time of the run: {times}",
            f"Served version: {self.served_model or 'none was named'}",
        ]
        if self.blind:
            lines.append("This is a blind case, revealed")
        if self.fingerprint:
            lines.append(f"Fingerprint: {self.fingerprint}")
        lines += [f"Set {name}: {purpose}" for name, purpose in self.variables.items()]
        lines += [f"Not exact: {caveat}" for caveat in self.caveats]
        return "\n".join([*map(shell.comment, lines), self.command])


def reproduce(
    connection: Connection,
    config: Config,
    planner: Planner,
    run_id: str,
    case_id: str,
    *,
    repeat: int | None = None,
    reveal: bool = False,
) -> Repro:
    """Of the first repeat that did not pass, unless one is given. Calls nothing."""
    run = runs.get(connection, run_id)
    if run.content_hash:
        raise ConflictError(
            f"run {run.id} was read from another tool's files, which do not hold the request that "
            "it sent; run the case again with that tool"
        )
    result = _result(connection, run, case_id, repeat)
    if result.blind and not reveal:
        raise BlindCaseError(case_id)
    name = _endpoint_name(config, run)
    endpoint = config.endpoints[name]
    caveats = _run_caveats(run, result) + _config_caveats(config, run, name)
    hashes = [result.asked_hash]
    case = results.stored_cases(connection, run.setup or "", hashes).get(result.asked_hash)
    if case is None or endpoint.is_application or _lacks_files(case):
        plan = _plan(config, planner, run, name)
        if plan and endpoint.is_application and run.setup and plan.setup != run.setup:
            caveats.append("the settings of the application or its prompt differ from those then")
        case = _completed(case, plan, result, endpoint, caveats)
        if case.blind and not reveal:
            raise BlindCaseError(case_id)

    configured = config.monitors[run.monitor].params if run.monitor in config.monitors else {}
    configured = with_defaults(configured, endpoint.params)
    params = configured if run.params is None else run.params
    endpoint = endpoint.model_copy(update={"model": run.model or endpoint.model})
    variables = Variables(config.fillings, endpoint.mounted)
    variables.trace(params, configured)
    try:
        command = command_for(name, endpoint, Request.of(case, params), variables)
    except WRONG_SHAPE as error:
        cause = f"what is left of the case '{case_id}' cannot be sent to '{name}': {error}"
        raise ConflictError("; ".join([cause, *caveats])) from None
    return Repro(
        run=run.id,
        monitor=run.monitor,
        case=case_id,
        repeat=result.repeat,
        blind=result.blind or case.blind,
        endpoint=name,
        model=endpoint.model or None,
        request_id=result.request_id,
        started_at=run.started_at,
        finished_at=run.finished_at,
        served_model=result.served_model,
        fingerprint=result.fingerprint,
        variables=variables.purposes,
        caveats=caveats,
        command=command,
    )


def _result(connection: Connection, run: Run, case_id: str, repeat: int | None) -> Result:
    listed = results.without_text(connection, run.id)
    if not (own := [one for one in listed if one.case == case_id]):
        hint = suggest(case_id, (one.case for one in listed))
        raise NotFoundError(f"run {run.id} has no case '{case_id}'{hint}")
    if repeat is not None and not (own := [one for one in own if one.repeat == repeat]):
        raise NotFoundError(f"run {run.id} has no repeat {repeat + 1} of '{case_id}'")
    return results.with_text(connection, run.id, [min(own, key=lambda one: bool(one.correct))])[0]


def _endpoint_name(config: Config, run: Run) -> str:
    if run.endpoint and run.endpoint in config.endpoints:
        return run.endpoint
    if run.monitor in config.monitors:
        return config.endpoint_monitor(run.monitor).endpoint
    cause = f"neither the endpoint of run {run.id} nor its monitor '{run.monitor}' is configured"
    raise NotFoundError(f"{cause}, and a run does not store its address", config.source.path)


def _run_caveats(run: Run, result: Result) -> list[str]:
    caveats = []
    if run.purpose == "import":
        caveats.append("the run was imported, so what its file lacked is taken from the config")
    elif run.product_version != __version__:
        caveats.append(
            f"driftbell {run.product_version} sent it, and may have encoded it otherwise"
        )
    if result.attempts == 0:
        caveats.append("the run stopped before this request was sent")
    elif (result.attempts or 0) > 1:
        caveats.append("it was sent more than once, perhaps without a field that was rejected")
    if result.fallbacks is not None:  # only a gateway reports that
        caveats.append('a cache may answer it; LiteLLM also needs "cache": {"no-cache": true}')
    if result.reply.is_from_a_session:
        caveats.append("this is the first turn of a conversation, in a new session")
    elif result.transcript:
        caveats.append("this is the first step of a tool loop, and the request id is of its last")
    return caveats


def _config_caveats(config: Config, run: Run, name: str) -> list[str]:
    """A run stores no address, API or headers, so a change to them can only be suspected."""
    endpoint, file = config.endpoints[name], config.settings.config_file
    if run.endpoint and run.endpoint != name:
        change = f"the endpoint {run.endpoint} is no longer configured, so this goes to {name}"
    elif run.model and run.model != endpoint.model:
        change = f"the model of {name} has changed to {endpoint.model} since the run"
    elif run.started_at and file.is_file() and file.stat().st_mtime > run.started_at.timestamp():
        change = "the config file has changed since the run"
    else:
        return []
    return [f"{change}. The address and headers are those configured now"]


def _plan(config: Config, planner: Planner, run: Run, endpoint: str) -> Plan | None:
    """With today's cases, if they can be read. Neither keys nor a matching pin are needed."""
    if not (monitor := config.monitors.get(run.monitor)):
        return None
    params = monitor.params if run.params is None else run.params
    monitor = monitor.model_copy(update={"endpoint": endpoint, "params": params, "pin": None})
    try:
        return planner.plan(replace(config, monitors={run.monitor: monitor}, unset={}), run.monitor)
    except InputError:
        return None


def _completed(
    stored: Case | None,
    plan: Plan | None,
    result: Result,
    endpoint: EndpointConfig,
    caveats: list[str],
) -> Case:
    """With what only the case file has. Adds to `caveats` where that has changed."""
    cases = plan.evalset.cases if plan else ()
    same = next((one for one in cases if one.hash == result.asked_hash), None)
    today = same or next((one for one in cases if one.id == result.case), None)
    if stored is None:
        if today is None:
            cause = f"the prompt of '{result.case}' is neither stored nor in the monitor's eval set"
            raise NotFoundError(cause)
        caveats.append("the prompt is not stored, so it is taken from the case file as it is now")
        return today
    if today and without_attachments(today.messages) == without_attachments(stored.messages):
        stored = replace(stored, messages=today.messages)  # a placeholder has its file's digest
    if _lacks_files(stored):
        caveats.append("images are not stored and the case has changed, so placeholders stand in")
    if endpoint.is_application and not same:
        state = "has changed, so they are as it has them now" if today else "cannot be found"
        caveats.append(f"fields are not stored, and the case {state}")
    return replace(stored, fields=today.fields, blind=today.blind) if today else stored


def _lacks_files(case: Case) -> bool:
    return bool(ATTACHMENT.search(json.dumps(case.messages)))
