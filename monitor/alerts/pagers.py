"""The paging services among Apprise's plugins, and how each keeps an incident's events together."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs

from monitor.domain.incident import Severity


@dataclass(frozen=True)
class Pager:
    key_attribute: str | None  # None if Apprise can only open a page there, and not resolve it


# By the plugin's class, since one service can have several schemes, and its own https address.
PAGERS = {
    "NotifyBetterStack": Pager(None),
    "NotifyFireHydrant": Pager("dedup"),
    "NotifyGoAlert": Pager("dedup"),
    "NotifyILert": Pager("dedup"),
    "NotifyIncidentIO": Pager("dedup"),
    "NotifyJira": Pager("alias"),
    "NotifyOpsgenie": Pager("alias"),
    "NotifyOpsiMate": Pager("dedup"),
    "NotifyPagerDuty": Pager("dedup"),
    "NotifyPagerTree": Pager("thirdparty"),
    "NotifySIGNL4": Pager("external_id"),
    "NotifySpike": Pager(None),
    "NotifySplunk": Pager("entity_id"),
    "NotifySquadcast": Pager("dedup"),
    "NotifyXMatters": Pager(None),
}
PRIORITIES: dict[Severity, int] = {"critical": 1, "warning": 3, "info": 5}  # Opsgenie's and Jira's


def service_at(url: str) -> Any:
    """Apprise's plugin, or None if it cannot use the URL."""
    from apprise import Apprise, AppriseAsset

    return Apprise.instantiate(url, asset=AppriseAsset(app_id="driftbell"))


@lru_cache(maxsize=256)
def pager_at(url: str) -> Pager | None:
    from apprise.plugins import N_MGR

    if (service := service_at(url)) is None:
        # A command may queue alerts without the variable that completes the URL.
        scheme = url.partition("://")[0].lower()
        return PAGERS.get(N_MGR[scheme].__name__) if scheme in N_MGR else None
    if type(service).__name__ == "NotifyBetterStack" and service.mode == "logs":
        return None
    return PAGERS.get(type(service).__name__)


def prepare(service: Any, url: str, key: str, severity: Severity) -> None:
    """Have a `success` resolve the page with this key, and any other type open or update it."""
    name = type(service).__name__
    if (attribute := PAGERS[name].key_attribute) is None:
        return
    setattr(service, attribute, key)
    service.action = "map"
    if name == "NotifySIGNL4":
        service.status = None  # the URL's would override the action
    if attribute == "alias":
        # A request for each responder would be merged into the first, which alone is paged.
        service.batch_size = service.default_batch_size
        if "priority" not in parse_qs(url.partition("?")[2].lower()):
            service.priority = PRIORITIES[severity]
