"""Filling in the templates. Everything from a model or a case is escaped as text."""

import json
import re
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from monitor import formats
from monitor.alerts.wording import present_line, without_interval
from monitor.clock import now
from monitor.domain.attachments import readable
from monitor.domain.metrics import quality_measures, title_of
from monitor.domain.probe import SIGNAL_NAMES
from monitor.domain.run import Run
from monitor.domain.secret_params import without_secrets
from monitor.web.confirmations import confirmation_of
from monitor.web.pictures import Pictures
from monitor.web.prefix import link, quoted
from monitor.web.site import site_of
from monitor.web.visitors import STRANGER, visitor_of

MAX_TEXT = 6000  # characters of one prompt or reply on a page; the API has it whole
ORIGINS = {
    "schedule": "scheduled",
    "manual": "on request",
    "warmup": "warm-up",
    "confirm": "to confirm a change",
    "probe": "started by the probe",
    "push": "pushed",
    "import": "imported",
    "gate": "CI gate",
    "dev": "trial",
    "rejudged": "graded again",
}


def relative(time: datetime | None) -> str:
    if time is None:
        return "-"
    length = formats.span(time - now())
    return f"in {length}" if time > now() else f"{length} ago"


def origin(run: Run) -> str:
    """Why a run was made."""
    kind = run.trigger if run.purpose == "monitor" else run.purpose
    return ORIGINS.get(kind, kind)


def distance(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def sentence(message: str) -> Markup:
    """An error's message as a page shows it. One that begins with a name keeps its spelling."""
    if message.startswith(("the ", "there ", "a ", "no ", "run ", "at ", "this ")):
        message = message[0].upper() + message[1:]
    parts = re.split("`([^`]+)`", message if message.endswith((".", "?")) else f"{message}.")
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if at % 2 else part for at, part in enumerate(parts))


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)
    if len(text) > MAX_TEXT:
        left_out = f"\n[... {len(text) - MAX_TEXT:,} characters ...]\n"
        text = text[: MAX_TEXT // 2] + left_out + text[-MAX_TEXT // 2 :]
    return formats.plain(text.replace("\r", ""))


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"link": link, "zip": zip, "quality_measures": quality_measures}
TEMPLATES.globals["signal_names"] = SIGNAL_NAMES
TEMPLATES.tests["day"] = re.compile(r"\d{4}-\d\d-\d\d").fullmatch
TEMPLATES.filters |= {
    "percent": formats.percent,
    "in_words": present_line,
    "without_interval": without_interval,
    "whole_percent": partial(formats.percent, digits=0),
    "named_scores": formats.named_scores,
    "title_of": title_of,
    "ms": formats.milliseconds,
    "usd": formats.dollars,
    "moment": formats.moment,
    "iso": formats.iso,
    "shorten": formats.shorten,
    "counted": formats.count,
    "distance": distance,
    "seconds": lambda seconds: formats.span(timedelta(seconds=seconds)),
    "relative": relative,
    "text": as_text,
    "sentence": sentence,
    "without_secrets": without_secrets,
    "readable": readable,
    "number": formats.whole,
    "points": formats.points,
    "growth": formats.growth,
    "origin": origin,
    "arrows": lambda text: text.replace("->", "→"),
}


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    site = site_of(request)
    visitor = STRANGER if template == "signin" else visitor_of(request)
    shared = {
        "path": quoted(request.scope["path"]),
        "visitor": visitor,
        "pictures_of": Pictures(site.context).shown_with,
        "may_reveal": visitor.may("reveal"),
        "csrf": site.guard.sessions.form_key if visitor.may("act") else "",
        "done": confirmation_of(request),
        "config_problem": visitor.may("act") and site.health.config_problem,
    }
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(shared | values), status)
