"""Signing in, and the dashboard's buttons."""

import re
from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from monitor.alerts.incidents import acknowledge, silence
from monitor.monitors.baseline import accept_baseline, undo_baseline
from monitor.web.confirmations import confirm
from monitor.web.prefix import cookie_path, link, quoted, with_prefix
from monitor.web.render import render
from monitor.web.sessions import COOKIE, SESSION_LENGTH, same
from monitor.web.site import TheSite
from monitor.web.visitors import TheVisitor

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]


def require_form_key(site: TheSite, csrf: Field = "") -> None:
    if not same(csrf, site.guard.sessions.form_key):
        raise HTTPException(403, "this form is out of date; go back, reload the page and try again")


@router.get("/signin")
def sign_in_page(request: Request) -> Response:
    return render(request, "signin", next=link())


@router.post("/signin")
def sign_in(request: Request, site: TheSite, token: Field = "", next: Field = "/") -> Response:
    if not site.guard.is_token(token):
        return render(request, "signin", 401, next=next, is_wrong=True)
    response = _back_to(request, next)
    is_https = request.headers.get("origin", "").startswith("https:")
    cookie, seconds = site.guard.sessions.new_cookie(), int(SESSION_LENGTH.total_seconds())
    # Lax, so that a link in an alert opens signed in.
    response.set_cookie(
        COOKIE, cookie, seconds, path=cookie_path(), httponly=True, secure=is_https, samesite="lax"
    )
    return response


@router.post("/actions/{action}", dependencies=[Depends(require_form_key)])
def act(
    request: Request,
    site: TheSite,
    visitor: TheVisitor,
    action: Literal["ack", "silence", "accept", "undo", "run", "signout"],
    back: Field = "/",
    monitor: Field = "",
    incident: Field = "",
    length: Field = "",
    seen_run: Field = "",
) -> Response:
    database, response = site.context.database, _back_to(request, back)
    if action == "signout":
        site.guard.sign_out(request)
        response.delete_cookie(COOKIE, cookie_path())
        return response
    by = visitor.name or "dashboard"
    done: list[str] = [action]
    if action == "run":
        site.queue_run(monitor)
    elif action == "accept":
        accept_baseline(database, site.context.config, monitor, None, incident, seen_run, by)
    elif action == "undo":
        done += undo_baseline(database, site.context.config, monitor, incident, by).reopened_as
    else:
        with database.write() as connection:
            if action == "ack":
                acknowledge(connection, incident, seen_run, by)
            elif until := silence(connection, monitor, length or None, by):
                done.append(str(int(until.timestamp())))
            else:
                done = ["unsilence"]
    confirm(response, *done)
    return response


def _back_to(request: Request, target: str) -> Response:
    """Only to a path of this site, and not out of its prefix."""
    written = re.split("[?#]", target)[0]
    path, rest = unquote(written), target.removeprefix(written)
    is_ours = re.fullmatch(r"/[^\\\s\ud800-\udfff]*", target) and not path.startswith("//")
    if not is_ours or ".." in path.split("/"):
        return RedirectResponse(link(), 303)
    return RedirectResponse(quoted(with_prefix(request, path)) + rest, 303)
