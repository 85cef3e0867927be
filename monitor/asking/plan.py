"""All that a run of a monitor needs, read and checked before anything is paid for."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor import __version__
from monitor.asking.budget import require_price, require_tier_price
from monitor.cases.evalset import EvalSet
from monitor.cases.load import check_pin, key_at_fault, load_evalset
from monitor.cases.own_answers import START_SECONDS, failing_own_answers, warning_about
from monitor.cases.questions import load_questions
from monitor.cases.records import YAML_SUFFIXES
from monitor.config.application import Secrets
from monitor.config.endpoint import EndpointConfig
from monitor.config.evalset import EvalSetSpec
from monitor.config.load import Config
from monitor.config.model import EndpointMonitor, Monitor
from monitor.domain.columns import SCORE
from monitor.domain.hashes import digest
from monitor.domain.request import Request, with_defaults
from monitor.domain.run import RunConfig
from monitor.endpoints.application.templates import Templates
from monitor.endpoints.chat import embeddings
from monitor.errors import InputError, suggest
from monitor.formats import count
from monitor.graders.judge import Judge
from monitor.graders.refusal import Refusal
from monitor.graders.remote import Remote
from monitor.graders.similarity import Similarity
from monitor.history.destinations import destination_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    name: str
    config: Config
    evalset: EvalSet
    judges: tuple[str, ...]  # the endpoints that graders call, for verdicts or embeddings

    @property
    def monitor(self) -> EndpointMonitor:
        return self.config.endpoint_monitor(self.name)

    @property
    def endpoint(self) -> EndpointConfig:
        return self.config.endpoints[self.monitor.endpoint]

    @property
    def params(self) -> dict[str, Any]:
        return with_defaults(self.monitor.params, self.endpoint.params)

    @property
    def setup(self) -> str:
        parts = [self.evalset.template, self.params]
        if self.endpoint.is_application:
            parts.append(self.endpoint.application_setup(Secrets()))
        return digest(parts)

    @property
    def endpoints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.monitor.endpoint, *self.judges)))

    @property
    def run_config(self) -> RunConfig:
        return RunConfig(
            endpoint=self.monitor.endpoint,
            model=self.endpoint.model or None,
            target=destination_in(self.config, self.name).target,
            evalset=self.evalset.name,
            evalset_pin=self.evalset.pin,
            setup=self.setup,
            params=self.params,
            metadata=self.endpoint.metadata,
            repeats=self.monitor.repeats,
            product_version=__version__,
            refusal_revision=Refusal.revision,
        )

    @property
    def context_places(self) -> dict[str, tuple[float, float]]:
        """The length and depth of each long-context case, by its hash."""
        return {
            case.hash: (about["tokens"], about["depth"])
            for case in self.evalset.cases
            if isinstance(about := case.fields.get("metadata"), dict)
            and all(isinstance(about.get(key), int | float) for key in ("tokens", "depth"))
        }

    def judged_topics(self, endpoint: str | None = None) -> set[str]:
        """Return accuracy and the scores, as far as that judge, or any, has a say in them."""
        topics = set()
        for grader in self.evalset.every_grader:
            if isinstance(grader, Remote) and endpoint in (None, grader.endpoint):
                if grader.gives_score:
                    topics.add(SCORE + grader.score_name)
                if not grader.gives_only_score:
                    topics.add("accuracy")
        return topics

    def can_resume(self, run: RunConfig) -> bool:
        """Whether an interrupted run was asking what this plan would."""
        deciding = {"endpoint", "model", "evalset_pin", "setup", "metadata", "repeats"}
        planned = self.run_config
        is_alike = run.model_dump(include=deciding) == planned.model_dump(include=deciding)
        return is_alike and run.asked(planned.target, planned.endpoint, planned.model)


class Planner:
    """Monitors share an eval set, and it is read again only when one of its files changes."""

    def __init__(self, *, tries_own_answers: bool = True) -> None:
        self._tries_own_answers = tries_own_answers
        self._loaded: dict[tuple[Path, str], EvalSet] = {}
        self._loading = threading.Lock()

    def prepare(self, config: Config, name: str) -> Plan | None:
        """Check that a run of this monitor can be asked for. A harness needs no plan."""
        monitor = config.runnable_monitor(name)
        config.require("monitors", name)
        if monitor.harness:
            return None
        plan = self.plan(config, name)
        for endpoint in plan.endpoints:
            require_price(config, endpoint)
        return plan

    def plan(self, config: Config, name: str, *, graded: bool = True) -> Plan:
        """A plan that is not `graded` only asks, so its cases need no expected answers."""
        monitor, place = config.endpoint_monitor(name), ("monitors", name)
        config.require(*place)
        try:
            evalset = self._evalset(config, monitor) if graded else _questions(config, monitor)
            for grader in evalset.one_of_each_grader:
                grader.check_installed()
        except InputError as error:
            if error.file:
                raise
            inner = () if isinstance(monitor.evalset, str) else (key_at_fault(error),)
            raise config.source.error((*place, "evalset", *inner), error.cause) from None
        try:
            check_pin(evalset, monitor.pin if graded else None)
        except InputError as error:
            raise config.source.error((*place, "pin"), error.cause) from None
        plan = Plan(name, config, evalset, _endpoints_of(evalset, Remote))
        _check_references(plan)
        for endpoint in plan.endpoints:
            if endpoint not in config.endpoints:
                hint = suggest(endpoint, config.endpoints)
                cause = f"there is no endpoint '{endpoint}' to judge{hint}"
                raise config.source.error((*place, "evalset"), cause)
            config.require("endpoints", endpoint)
            if config.endpoints[endpoint].budget:  # a forecast may lack prices under the total
                require_price(config, endpoint)
        require_tier_price(config, monitor.endpoint, plan.params)
        _check_embedders(plan)
        if graded and monitor.limits.scores:
            _check_floors(plan)
        if plan.endpoint.is_application:
            _check_templates(plan)
        return plan

    def _evalset(self, config: Config, monitor: EndpointMonitor) -> EvalSet:
        by_fields = _asked_by_fields(monitor, config.endpoints[monitor.endpoint])
        key = config.folder, repr((monitor.evalset, by_fields))
        with self._loading:
            evalset = self._loaded.get(key)
            if evalset is None or evalset.is_stale():
                try:
                    evalset = load_evalset(monitor.evalset, config.folder)
                except InputError:
                    if by_fields is None or not (config.folder / (by_fields.cases or "")).is_file():
                        raise
                    evalset = load_evalset(by_fields, config.folder)
                self._loaded[key] = evalset
                if self._tries_own_answers and (
                    failing := failing_own_answers(evalset, START_SECONDS, with_slow=False)
                ):
                    log.warning("%s: %s", evalset.name, warning_about(failing))
            return evalset


def _questions(config: Config, monitor: EndpointMonitor) -> EvalSet:
    by_fields = _asked_by_fields(monitor, config.endpoints[monitor.endpoint])
    try:
        evalset = load_questions(monitor.evalset, config.folder)
    except InputError:
        if by_fields is None:
            raise
        evalset = load_questions(by_fields, config.folder)
    return replace(evalset, graders=dict.fromkeys(evalset.graders, ()))


def _asked_by_fields(monitor: Monitor, endpoint: EndpointConfig) -> EvalSetSpec | None:
    """The set with a prompt made of the fields that an application is sent, if it needs no input.

    That prompt is what people and judges see as the question.
    """
    if not endpoint.is_application or (templates := Templates(endpoint)).sends_prompt:
        return None
    spec = monitor.evalset
    if isinstance(spec, str):
        if Path(spec).suffix.lower() in YAML_SUFFIXES:  # may describe a set, with its own prompt
            return None
        spec = EvalSetSpec(cases=spec)
    names = (name for name in templates.case_fields if name != "session")
    prompt = "\n".join(f"{name}: {{{{{name}}}}}" for name in names)
    return spec.model_copy(update={"prompt": prompt}) if spec.prompt is None else None


def _endpoints_of(evalset: EvalSet, kind: type[Remote]) -> tuple[str, ...]:
    graders = evalset.every_grader
    return tuple(sorted({grader.endpoint for grader in graders if isinstance(grader, kind)}))


def _check_embedders(plan: Plan) -> None:
    config = plan.config
    chatting = {monitor.endpoint for monitor in config.monitors.values()}
    chatting.update(_endpoints_of(plan.evalset, Judge))
    for name in _endpoints_of(plan.evalset, Similarity):
        endpoint = config.endpoints[name]
        if endpoint.api not in embeddings.APIS:
            cause = (
                f"similarity needs an OpenAI-style /embeddings, which `api: {endpoint.api}` "
                "does not have; name an endpoint with `api: openai`"
            )
            raise config.source.error(("endpoints", name, "api"), cause)
        if endpoint.probe and name not in chatting:
            cause = f"a probe sends chat requests, and '{name}' serves embeddings; remove it"
            raise config.source.error(("endpoints", name, "probe"), cause)


def _check_floors(plan: Plan) -> None:
    """A floor under a score that no grader gives would never be checked."""
    graders = plan.evalset.every_grader
    names = {grader.score_name for grader in graders if grader.gives_score is not False}
    for name in plan.monitor.limits.scores:
        if name not in names:
            cause = f"no grader gives a score '{name}'{suggest(name, names)}"
            raise plan.config.source.error(("monitors", plan.name, "limits", "scores", name), cause)


def _check_references(plan: Plan) -> None:
    if lacking := plan.evalset.lacking_references():
        first, grader = next(iter(lacking.items()))
        cause = (
            f"{grader} needs an expected answer, which is missing in {count(len(lacking), 'case')}"
            f", such as '{first}'; `driftbell evalset record {plan.name} -o FILE` asks the "
            "endpoint and writes its replies as the expected answers"
        )
        raise plan.config.source.error(("monitors", plan.name, "evalset"), cause)


def _check_templates(plan: Plan) -> None:
    templates = Templates(plan.endpoint)
    for case in plan.evalset.cases:
        try:
            templates.fill(Request.of(case, plan.params))
        except ValueError as error:
            cause = f"the case '{case.id}' cannot be sent to '{plan.monitor.endpoint}': {error}"
            raise plan.config.source.error(("monitors", plan.name, "evalset"), cause) from None
