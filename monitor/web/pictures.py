"""The pictures of a case.

History holds only their digests, so each is taken from today's eval set, if it is still the same.
"""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from monitor.asking.context import Context
from monitor.cases.images import SIGNATURES
from monitor.domain.attachments import digest_of
from monitor.domain.case import Case
from monitor.domain.message import Image, Message
from monitor.domain.result import Result
from monitor.errors import InputError
from monitor.web.prefix import link

LINKED = "The picture is a link, which this page does not load."
CHANGED = "The picture is no longer in the eval set, and history does not keep it."
BLIND = "The picture is held back, since its case has become blind."
UNSAFE = "The picture is not shown, since it is not a PNG, JPEG, GIF or WebP."


class Picture(NamedTuple):
    address: str | None = None
    why_not_shown: str | None = None


class ImageFile(NamedTuple):
    media_type: str
    content: bytes


class Pictures:
    """For one page. It looks at no eval set until a prompt has a picture."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def shown_with(self, result: Result, reveal: bool) -> list[Picture]:
        """Of a result as `as_shown` left it, which has no messages if they are held back."""
        return [self._picture(result.case, one, reveal) for one in _images(result.messages or ())]

    def _picture(self, case_id: str, stored: Image, reveal: bool) -> Picture:
        if not (digest := digest_of(stored.url)):
            return Picture(why_not_shown=UNSAFE if stored.url.startswith("data:") else LINKED)
        why_not = CHANGED
        for monitor, case in self._cases.get(case_id, ()):
            if not (image := _image_of(case, digest)):
                continue
            if case.blind and not reveal:
                why_not = BLIND
            elif _as_file(image):
                query = {"monitor": monitor, "case": case_id, "reveal": case.blind}
                return Picture(link("pictures", digest, **query))
            else:
                why_not = UNSAFE
        return Picture(why_not_shown=why_not)

    @cached_property
    def _cases(self) -> dict[str, list[tuple[str, Case]]]:
        """By id, each with a monitor that asks it."""
        monitors = self._context.config.endpoint_monitors
        one_of_each_set = {repr(one.evalset): name for name, one in monitors.items()}
        found = defaultdict(list)
        for name in one_of_each_set.values():
            for case in _cases_of(self._context, name):
                found[case.id].append((name, case))
        return found


def picture_file(
    context: Context, monitor: str, case_id: str, digest: str, *, reveal: bool
) -> ImageFile | None:
    for case in _cases_of(context, monitor):
        may_be_seen = case.id == case_id and (reveal or not case.blind)
        if may_be_seen and (image := _image_of(case, digest)):
            return _as_file(image)
    return None


def _cases_of(context: Context, name: str) -> Sequence[Case]:
    """Empty if they cannot be read. Neither keys nor a matching pin are needed."""
    try:
        monitor = context.config.endpoint_monitor(name).model_copy(update={"pin": None})
        config = replace(context.config, monitors={name: monitor}, unset={})
        return context.planner.plan(config, name).evalset.cases
    except InputError:
        return ()


def _images(messages: Iterable[Mapping[str, Any]]) -> list[Image]:
    parts = (part for turn in messages for part in Message.from_chat(turn).content)
    return [part for part in parts if isinstance(part, Image)]


def _image_of(case: Case, digest: str) -> Image | None:
    return next((one for one in _images(case.messages) if digest_of(one.url) == digest), None)


def _as_file(image: Image) -> ImageFile | None:
    """Its type is told from its bytes, whatever the case claims. An SVG could hold a script."""
    try:
        content = b64decode(image.base64 or "")
    except ValueError:
        return None
    kinds = (kind for kind, start in SIGNATURES.items() if re.match(start, content))
    return next((ImageFile(kind, content) for kind in kinds), None)
