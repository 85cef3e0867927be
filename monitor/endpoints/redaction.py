"""Making a server's text safe to store and show: no credentials, NUL or lone surrogates."""

import json
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from monitor.config.application import Secrets
from monitor.config.quoting import SECRET_NAME

MASK = "[redacted]"
MAX_ISSUED = 64  # tokens rotate for as long as the process lives, and each costs a search
SHORTEST_PIECE = 6  # characters of a secret; fewer could be any text
# Placeholders, like the key `ollama` or the header value `1`. Masking these would garble answers.
EVERYDAY_TEXT = re.compile(r".{1,5}|[A-Za-z ]{1,11}|[\d.]{1,7}")
LABEL_NAME = re.compile(
    r"(^|[-_])(title|referr?er|origin|agent|name|app|env|environment|team|project|tenant|region"
    r"|version|model|deployment|language|tags?|label|beta|source)$",
    re.I,
)
WORDS = re.compile(r"(?!(bearer|basic|token) )[a-z][a-z.,&'-]*( [a-z.,&'-]+)+", re.I)
TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([A-Z]|[78=>])"
)
URL_PASSWORD = re.compile(r"""(://[^/\s:@"'<>\\]*:)([^/\s"'<>\\]+)@""")
SURROGATE = re.compile("[\ud800-\udfff]")


def is_label(name: str, value: str) -> bool:
    """Whether a header or query parameter plainly holds no secret. In doubt, it holds one."""
    return not SECRET_NAME.search(name) and bool(LABEL_NAME.search(name) or WORDS.fullmatch(value))


def secrets_among(variables: Mapping[str, str], command: Sequence[str] = ()) -> list[str]:
    """Return the values that are named like secrets, and the passwords in addresses."""
    secrets = Secrets()
    secrets.from_command(command)
    secrets.from_body(dict(variables))
    texts = (*command, *variables.values())
    return secrets.found + [found[2] for text in texts for found in URL_PASSWORD.finditer(text)]


def storable(text: str) -> str:
    text = text.replace("\0", "")
    if not text.isascii() and SURROGATE.search(text):
        # The halves of a pair can arrive in separate events: join those, replace the rest.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


class Redactor:
    def __init__(self, secrets: Iterable[str | None], labels: Iterable[str] = ()) -> None:
        """`labels` are masked only in errors, in case one is a secret after all."""
        self._labels = {form for label in labels if label for form in _forms(label)}
        self._configured = list(filter(None, secrets))
        self._issued: deque[str] = deque(maxlen=MAX_ISSUED)
        self._index()

    def add(self, secret: str) -> None:
        """Also mask a secret that was issued after the start."""
        if secret and secret not in self._issued:
            self._issued.append(secret)
            self._index()

    def answer(self, text: str) -> str:
        text = storable(text)
        for secret in self._distinct:
            text = text.replace(secret, MASK)
        return text

    def quotation(self, text: str, source: str) -> str:
        """For text that quotes `source`, and may have cut a secret short or changed its case."""
        pieces = {
            re.escape(secret[at : at + SHORTEST_PIECE])
            for secret in self._distinct
            if secret in source
            for at in range(len(secret) - SHORTEST_PIECE + 1)
        }
        text = self.answer(text)
        if not pieces:
            return text
        kept, end = list[str](), 0
        for found in re.finditer(f"(?={'|'.join(pieces)})", text, re.I):
            if not kept or found.start() > end:
                kept += [text[end : found.start()], MASK]
            end = found.start() + SHORTEST_PIECE
        return "".join(kept) + text[end:]

    def message(self, text: str) -> str:
        """For errors, in which everyday values and labels are masked as well."""
        text = self.answer(text)
        for secret in self._everyday:
            text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\.?\w)", MASK, text)
        return text

    def _index(self) -> None:
        forms = {form for secret in (*self._configured, *self._issued) for form in _forms(secret)}
        longest_first = sorted(forms, key=len, reverse=True)
        self._distinct = [text for text in longest_first if not EVERYDAY_TEXT.fullmatch(text)]
        everyday = (forms | self._labels).difference(self._distinct)
        self._everyday = sorted(everyday, key=len, reverse=True)


def _forms(secret: str) -> Iterable[str]:
    """The spellings in which a server may echo a value."""
    in_json = json.dumps(secret)[1:-1]
    return secret, in_json, in_json.replace("/", "\\/"), quote(secret), quote(secret, safe="")
