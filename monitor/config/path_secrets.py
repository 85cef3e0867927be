"""Finding a key in an address's path, where no name tells it from the rest."""

import re
from urllib.parse import urlsplit

from monitor.config.application import SECRET_KEY
from monitor.config.templates import PLACEHOLDER

# Such as `openai`, `askQuestion`, `central1`, `4o`, `70B`, `v1beta1` and `20250101`.
PLAIN_WORD = re.compile(
    r"[A-Za-z][a-z]{0,14}([A-Z][a-z]{2,14}){0,3}(\d{1,2}[a-z]?)?|[A-Z]{1,5}|\d{0,8}|\d{1,3}[A-Za-z]"
    r"|v\d[a-z]{1,5}\d?"
)


def secrets_in_path(url: str) -> list[str]:
    """Return the segments that are not plainly words, or that follow one such as `key`."""
    found, previous = [], ""
    for segment in urlsplit(PLACEHOLDER.sub("/", url)).path.split("/"):
        words = re.split(r"[-_.:@~]", segment)
        is_plain = words[0] != "sk" and all(map(PLAIN_WORD.fullmatch, words))
        is_named = previous != "auth" and SECRET_KEY.search(previous)
        if segment and (is_named or not is_plain):
            found.append(segment)
        previous = segment
    return found
