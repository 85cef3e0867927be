"""The paging services among Apprise's plugins, and how each keeps an incident's events together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs

from monitor.alerts.next_steps import around_the_facts
from monitor.domain.alert import NextStep, Notice
from monitor.domain.incident import Severity


@dataclass(frozen=True)
class Pager:
    key_attribute: str | None  # None if Apprise can only open a page there, and not resolve it
    has_link: bool = False  # a page has one of its own, which Apprise calls `click`
    fields_attribute: str | None = None  # that holds a page's free fields


# By the plugin's class, since one service can have several schemes, and its own https address.
PAGERS = {
    "NotifyBetterStack": Pager(None),
    "NotifyFireHydrant": Pager("dedup", True, "annotations"),
    "NotifyGoAlert": Pager("dedup", False, "meta"),
    "NotifyILert": Pager("dedup", True),
    "NotifyIncidentIO": Pager("dedup", True, "metadata"),
    "NotifyJira": Pager("alias", False, "details"),
    "NotifyOpsgenie": Pager("alias", False, "details"),
    "NotifyOpsiMate": Pager("dedup", True, "xtags"),
    "NotifyPagerDuty": Pager("dedup", True, "details"),
    "NotifyPagerTree": Pager("thirdparty", False, "meta_extras"),
    "NotifySIGNL4": Pager("external_id"),
    "NotifySpike": Pager(None),
    "NotifySplunk": Pager("entity_id"),
    "NotifySquadcast": Pager("dedup", False, "tags_map"),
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


def prepare(service: Any, url: str, key: str, notice: Notice) -> None:
    """Have a `success` resolve the page with this key, and any other type open or update it."""
    name = type(service).__name__
    _add_steps(service, PAGERS[name], around_the_facts(notice.next_steps)[0])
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
            service.priority = PRIORITIES[notice.severity]


def _add_steps(service: Any, pager: Pager, steps: Sequence[NextStep]) -> None:
    """As the page's own link and fields, unless the URL sets those."""
    links = [one.url for one in steps if one.url]
    if pager.has_link and links:
        service.click = service.click or links[0]
    if pager.fields_attribute:
        fields = getattr(service, pager.fields_attribute)
        for step in steps:
            fields.setdefault(step.action, step.url or step.command)
