"""Sending one notice to one channel: an Apprise URL or a webhook."""

import logging
import re
from dataclasses import dataclass
from typing import Any, get_args
from urllib.parse import quote

from pydantic import SecretStr

from monitor.alerts import pagers, webhooks
from monitor.alerts.layout import fit
from monitor.config.channel import Channel
from monitor.config.load import Config
from monitor.domain.alert import Notice
from monitor.domain.incident import Incident, Severity
from monitor.domain.metrics import REGRESSIONS

SEND_SECONDS = 20
TRY_LATER = (408, 425, 429)  # the 4xx statuses that say nothing against the request
BAD_SECRET = 'the secret is not base64; make one with: echo "whsec_$(openssl rand -base64 32)"'
BAD_WEBHOOK = "the webhook is not a URL like https://host/path"

rank_of = get_args(Severity).index

# Apprise's own messages can quote an address, and addresses hold secrets.
logging.getLogger("apprise").propagate = False


@dataclass(frozen=True)
class Failure:
    reason: str
    is_rejection: bool = False  # the service would refuse the same message again


UNREACHABLE = Failure("cannot connect to the service")


def is_paging(channel: Channel) -> bool:
    return channel.webhook is None and pagers.pager_at(_address(channel)) is not None


def is_mail(channel: Channel) -> bool:
    return _address(channel).lower().startswith("mailto")


def hears(channel: Channel, incident: Incident) -> bool:
    if incident.metric not in REGRESSIONS and is_paging(channel):
        return False
    if incident.metric == "availability" and channel.webhook is None:
        return True  # people must hear that nothing is watched, whoever is at fault
    return bool(rank_of(incident.severity) >= rank_of(channel.min_severity))


def check_channels(config: Config) -> None:
    for name, channel in config.alerts.items():
        config.require("alerts", name)
        if channel.digest and is_paging(channel):
            cause = "a digest would page someone on this channel; give it to chat or mail"
            raise config.source.error(("alerts", name, "digest"), cause)
        if channel.webhook is not None:
            if not _is_http(_address(channel)):
                raise config.source.error(("alerts", name, "webhook"), BAD_WEBHOOK)
            if channel.secret is not None and not webhooks.key_of(channel.secret):
                raise config.source.error(("alerts", name, "secret"), BAD_SECRET)
        elif pagers.service_at(_address(channel)) is None:
            cause = "Apprise cannot use this URL; write it like slack://..., mailto://... or json://host/path"
            raise config.source.error(("alerts", name, "url"), cause)


def send(channel: Channel, notice: Notice, key: str | None = None) -> Failure | None:
    """None, or why it failed. `key` names the incident on a paging channel. Blocks."""
    url = _address(channel)
    if channel.webhook is not None:
        return _send_event(url, channel.secret, notice)

    from apprise import Apprise

    if (service := pagers.service_at(url)) is None:
        return Failure("Apprise cannot use the channel's URL")
    room = service.body_maxlen
    if service.overflow_amalgamate_title and service.title_maxlen:  # one limit, as on Discord
        room -= min(len(notice.title), service.title_maxlen) + len("\r\n")
    title, body = fit(notice, service.title_maxlen, room)
    if key and (pager := pagers.pager_at(url)):
        pagers.prepare(service, url, key, notice)
        if notice.type == "success" and pager.key_attribute is None:
            return None  # any message would page someone again
        if notice.type == "success" and pager.key_attribute == "alias":
            return _close_by_alias(service, body)
    result = Apprise(service).notify(
        body, title, notice.type, body_format="text", timeout=SEND_SECONDS
    )
    return None if result else _failure([str(entry) for entry in result.logs()])


def _send_event(url: str, secret: SecretStr | None, notice: Notice) -> Failure | None:
    import requests  # as Apprise does, so that the same proxy and certificates apply

    if not _is_http(url):
        return Failure(BAD_WEBHOOK)
    key = None if secret is None else webhooks.key_of(secret)
    if secret is not None and not key:
        return Failure(BAD_SECRET)
    headers, body = webhooks.request_of(notice, key)
    try:
        with requests.post(
            url, body, headers=headers, timeout=SEND_SECONDS, allow_redirects=False, stream=True
        ) as response:
            return None if response.status_code < 300 else _answered(response.status_code)
    except requests.RequestException:
        return UNREACHABLE


def _close_by_alias(service: Any, note: str) -> Failure | None:
    """Apprise closes by the id of the request that opened the alert, which is not the alert's."""
    import requests  # as Apprise does, so that the same proxy and certificates apply
    from apprise.plugins.jira import JIRA_API_LOOKUP, NotifyJira
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    hosts = JIRA_API_LOOKUP if isinstance(service, NotifyJira) else OPSGENIE_API_LOOKUP
    alerts = hosts[service.region_name]
    try:
        response = requests.post(
            f"{alerts}/{quote(service.alias, safe='')}/close",
            params={"identifierType": "alias"},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            json={"source": "driftbell", "note": note}
            | ({"user": service.user} if service.user else {}),
            verify=service.verify_certificate,
            timeout=service.request_timeout,
            allow_redirects=False,
        )
    except requests.RequestException:
        return UNREACHABLE
    return None if response.status_code < 300 else _answered(response.status_code)


def _address(channel: Channel) -> str:
    address = channel.webhook or channel.url
    return address.get_secret_value().strip() if address else ""


def _is_http(url: str) -> bool:
    return bool(re.fullmatch(r"(?i)https?://[^\s/?#]\S*", url))


def _answered(code: int) -> Failure:
    return Failure(f"the service answered HTTP {code}", code // 100 == 4 and code not in TRY_LATER)


def _failure(logs: list[str]) -> Failure:
    """In our own words, since the log may quote a secret part of the address."""
    text = " ".join(logs)
    if status := re.search(r"error=(\d{3})", text):
        return _answered(int(status[1]))
    if re.search(r"(?i)connection|socket", text):
        return UNREACHABLE
    return Failure("the service did not accept the alert")
