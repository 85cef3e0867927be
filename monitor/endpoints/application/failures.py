"""Failures that an application reports with status 200 or exit code 0."""

import re
from collections.abc import Sequence
from typing import Any

from monitor.config.application import ReplyPaths
from monitor.domain import documents
from monitor.domain.values import as_text
from monitor.endpoints.application.events import StreamEvent
from monitor.endpoints.errors import CallError

# Its type alone shows nothing, since frameworks send any text as text/html.
WEB_PAGE = re.compile(
    r"(?is)(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+"
    r"<(!doctype html|html|head|body|meta|script>\s*(window\.)?location)\b"
)
# How JSON usually says that a call failed, if no `reply.error` tells how this application does.
FLAGS = (
    "is_error == `true` || isError == `true`"
    " || ((keys(@) == ['error'] || success == `false` || code >= `400`) && error)"
)
# A model may write these itself, so they count only beside the answer, and not as it.
FLAGS_BESIDE = (
    "error || is_error || isError || success == `false` || ok == `false` || type == 'error'"
    " || event == 'error' || status == 'error' || status == 'failed'"
    " || (contains(keys(@), 'data') && errors[0].message)"  # GraphQL
)


def web_page(text: str, media_type: str) -> CallError | None:
    """An application whose answers are pages can send them as text/plain."""
    if re.search("^$|html|json|event-stream", media_type) and WEB_PAGE.match(text):
        words = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", text)
        advice = "check the endpoint's url and credentials"
        return CallError("server", f"the reply is a web page: {words.strip() or text}", advice)
    return None


def reported(
    paths: ReplyPaths, stream: Sequence[StreamEvent], parts: Sequence[Any]
) -> CallError | None:
    """`parts` are the whole reply, or the events of its stream that are JSON."""
    for event in stream:
        if event.name == "error" or event.data.startswith("[ERROR]"):
            return _failure(event.data or "it gave no reason")
    if paths.error:
        for part in parts:
            if flag := _flag(paths.error, part) or _bare_error(paths.error, part):
                return _failure(_words(flag, part, paths))
        return None
    answer = paths.text or paths.delta
    for part in reversed(parts):
        if flag := _flag(FLAGS_BESIDE if answer or stream else FLAGS, part):
            advice = "if that is no failure, set reply.error to what marks one"
            return _failure(_words(flag, part, paths), advice)
        if answer and documents.search(answer, part):
            break  # an agent may go on to its answer after a step has failed
    return None


def _flag(path: str, part: Any) -> Any:
    """An object of empty fields, such as `{"code": 0, "message": ""}`, is empty."""
    flag = documents.search(path, part)
    return None if isinstance(flag, dict) and not any(flag.values()) else flag


def _bare_error(path: str, part: Any) -> Any:
    """Where the application's errors are objects, those of a proxy before it are often texts."""
    return path.startswith("error.") and documents.search("type(error) == 'string' && error", part)


def _words(flag: Any, part: Any, paths: ReplyPaths) -> str:
    """A bare flag says nothing, and the cause is then often in the place of the answer."""
    if flag is not True:
        return as_text(flag)
    return as_text(documents.search(paths.text or "@", part) or part)


def _failure(words: str, advice: str = "") -> CallError:
    return CallError("server", f"the reply carried an error: {words}", advice)
