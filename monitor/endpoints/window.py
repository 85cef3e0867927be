"""Noticing a server that cuts a prompt to its context window and answers, as Ollama does."""

import re

from monitor.domain.request import Request
from monitor.endpoints.errors import CallError

SMALLEST_WINDOW = 256  # tokens; a lower count is some other mistake
# A prompt has more tokens than both of these give, with any tokenizer in use. Prose has one to
# about 4.3 bytes, so a cut shows if it takes some 40%.
MOST_BYTES_PER_TOKEN = 7
WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_]{1,14}")


class Window:
    """What one endpoint has shown of it."""

    def __init__(self) -> None:
        self._cut_to: int | None = None

    def find_cut(self, request: Request, read: int | None) -> CallError | None:
        """`read` is the server's count of the prompt's tokens."""
        if read is None or read < SMALLEST_WINDOW:
            return None
        text = "\n".join(message.text for message in request.messages)
        could_fill_it = read == self._cut_to and len(text) > read
        if not (could_fill_it or _has_more_tokens(text, read)):
            return None
        self._cut_to = read  # which shows a smaller cut of another prompt too
        return CallError(
            "request",
            f"the server cut the prompt to {read:,} tokens",
            "raise its context window, as with OLLAMA_CONTEXT_LENGTH",
            status="unsupported",
        )


def _has_more_tokens(text: str, tokens: int) -> bool:
    is_longer = len(text.encode(errors="replace")) > MOST_BYTES_PER_TOKEN * tokens
    return is_longer and WORD.subn("", text, count=tokens + 1)[1] > tokens
