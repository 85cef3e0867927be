"""The banner after a button. It travels in a cookie, so that no address carries it."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders

from monitor.formats import moment
from monitor.web.prefix import cookie_path, cookies_named

COOKIE = "driftbell_done"
SHOWN = "shown"
SECONDS_TO_ARRIVE = 30
WORDS = {
    "ack": "Acknowledged. There will be no reminders.",
    "unsilence": "The silence has ended.",
    "accept": "Accepted as the baseline.",
    "undo": "That accept was taken back.",
    "run": "A run is queued. Reload to see it.",
}


class Confirmation(NamedTuple):
    words: str
    reopened: Sequence[str] = ()  # the ids of incidents


def confirm(response: Response, action: str, *numbers: str) -> None:
    """The numbers are the incidents that an undo reopened, or the Unix time of a silence's end."""
    value = ".".join([action, *numbers])
    response.set_cookie(COOKIE, value, SECONDS_TO_ARRIVE, path=cookie_path(), httponly=True)


def confirmation_of(request: Request) -> Confirmation | None:
    action, *numbers = _action_to_confirm(request).split(".")
    numbers = [one for one in numbers if re.fullmatch("[0-9]{1,11}", one)]
    if action == "silence" and numbers:
        until = moment(datetime.fromtimestamp(int(numbers[0]), UTC))
        return Confirmation(f"Silenced until {until}. What is still open then will alert.")
    if action == "undo" and not numbers:
        return Confirmation(f"{WORDS[action]} No incident had to be opened again.")
    return Confirmation(WORDS[action], numbers) if action in WORDS else None


def _action_to_confirm(request: Request) -> str:
    return next(iter(cookies_named(request, COOKIE)), "") if request.method == "GET" else ""


def use_up(request: Request, headers: MutableHeaders) -> None:
    """The page that shows the banner marks the cookie, and the next page deletes it.

    That second change makes a browser drop the first page from its back/forward cache.
    """
    action = _action_to_confirm(request)
    if action and headers.get("content-type", "").startswith("text/html"):
        expiry = "; Max-Age=0" if action == SHOWN else ""
        cookie = f"{COOKIE}={SHOWN}; HttpOnly; Path={cookie_path()}; SameSite=lax{expiry}"
        headers.append("set-cookie", cookie)
