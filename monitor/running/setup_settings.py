"""What is stored of a plan's setup."""

from typing import Any

from monitor.asking.plan import Plan
from monitor.config.application import Secrets
from monitor.config.shown_settings import shown_settings


def settings_of(plan: Plan) -> dict[str, Any]:
    endpoint, filled = plan.endpoint, list(plan.config.fillings)
    # An application's setup has these texts without what its files gave.
    from_variables = {*filled, *Secrets().known(filled, endpoint.mounted)}
    settings = {**plan.evalset.template, "params": plan.params}
    if endpoint.is_application:
        settings["application"] = endpoint.application_setup(Secrets())
        # Once it is parsed, nothing tells which of its parts a variable gave.
        if isinstance(endpoint.body, str) and endpoint.body in from_variables:
            settings["application"]["body"] = endpoint.body
    shown: dict[str, Any] = shown_settings(settings, from_variables.__contains__)
    return shown
