"""Noticing a server that cuts a prompt to its context window and answers, as Ollama does."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from monitor.domain.message import Text
from monitor.domain.request import Request
from monitor.endpoints.attempt import Draft
from monitor.endpoints.errors import CallError
from monitor.endpoints.self_hosted import is_own_server

SMALLEST_WINDOW = 256  # tokens; a lower count is some other mistake
# A prompt has more tokens than both of these give, with any tokenizer in use. Prose has one to
# about 4.3 bytes, so this shows a cut of some 40%.
MOST_BYTES_PER_TOKEN = 7
WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_]{1,14}")
# A smaller cut shows by a count that is as round as windows are, give or take a few marks.
ROUND, MARKS, USUAL_BYTES_PER_TOKEN = 512, 4, 4
PADDING, PADDING_TOKENS = "one two three four five six seven eight nine ten\n", 9  # at the least
MOST_PADDING = 200  # lines


class Window:
    """What one endpoint has shown of it."""

    def __init__(self) -> None:
        self._is_ceiling: dict[int, bool] = {}  # by count of tokens
        self._fits = 0  # the highest count that is known to be no ceiling

    async def find_cut(
        self, request: Request, draft: Draft, count: Callable[[Request], Awaitable[int | None]]
    ) -> CallError | None:
        """`draft` is the reply to `request`, and `count` gets the input tokens of another."""
        read = draft.usage.input
        if read is None or read < SMALLEST_WINDOW:
            return None
        text = "\n".join(message.text for message in request.messages)
        size = len(text.encode(errors="replace"))
        is_low = size > MOST_BYTES_PER_TOKEN * read and WORD.subn("", text, read + 1)[1] > read
        is_round = size > USUAL_BYTES_PER_TOKEN * read and (read + MARKS) % ROUND <= 2 * MARKS
        # One's own server may have any window, so each new highest count is tested there.
        is_highest = self._fits < read < size and is_own_server(
            draft.fingerprint, draft.served_model
        )
        if not (is_low or is_round or is_highest):
            return None
        # Some servers only leave cached tokens out. One that cuts cannot count a longer prompt.
        # Its count may vary with where it cuts, so a low count gets about as much again.
        lines = min(read // 10 + 1, MOST_PADDING) if is_low else 1
        if read not in self._is_ceiling and (longer := await count(_padded(request, lines))):
            self._is_ceiling[read] = longer < read + lines * PADDING_TOKENS
            if not self._is_ceiling[read]:
                self._fits = max(self._fits, read)
        if not self._is_ceiling.get(read, is_low):
            return None
        return CallError(
            "request",
            f"the server cut the prompt to {read:,} tokens",
            "raise its context window, as with OLLAMA_CONTEXT_LENGTH",
            status="unsupported",
        )


def _padded(request: Request, lines: int) -> Request:
    """In the first user turn, which a server that drops whole turns drops first."""
    messages = list(request.messages)
    at = next((at for at, one in enumerate(messages) if one.role == "user"), 0)
    first, *rest = messages[at].parts or (Text(""),)
    # One text stays one, since some servers take no list of parts.
    padding = PADDING * lines
    parts = (Text(padding + first.text),) if isinstance(first, Text) else (Text(padding), first)
    messages[at] = replace(messages[at], parts=(*parts, *rest))
    return replace(request, messages=messages)
