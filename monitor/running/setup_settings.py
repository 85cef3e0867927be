"""What is stored of a plan's setup. Its params are stored with each run."""

from typing import Any

from monitor.asking.plan import Plan
from monitor.config.application import Secrets
from monitor.domain.hashes import digest
from monitor.endpoints.redaction import EVERYDAY_TEXT


def settings_of(plan: Plan) -> dict[str, Any]:
    settings = dict(plan.evalset.template)
    if plan.endpoint.is_application:
        application = plan.endpoint.application_setup(Secrets())
        if url := application.pop("url"):  # any part of an address may be a key
            application["url"] = f"an address with the hash {digest(url, 6)}"
        settings["application"] = Secrets().known(application, _from_variables(plan))
    return settings


def _from_variables(plan: Plan) -> list[str]:
    """Return the values that may be secrets whatever their settings' names, the longest first."""
    fillings = plan.config.fillings.items()
    values = {text[one.start : one.end] for text, own in fillings for one in own}
    distinct = (one for one in values if one and not EVERYDAY_TEXT.fullmatch(one))
    return sorted(distinct, key=len, reverse=True)
