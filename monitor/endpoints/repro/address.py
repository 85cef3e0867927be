"""An endpoint's address, with variables in place of all that may be a secret."""

import re
from urllib.parse import unquote

from monitor.config.path_secrets import secrets_in_path
from monitor.config.variables import Filling
from monitor.endpoints.repro.variables import Variables

ADDRESS = re.compile(r"\w+://(?:(?P<user>[^/?]*)@)?[^/?]*(?P<path>[^?]*)\??(?P<query>.*)", re.S)


class Address:
    """A variable may hold any stretch of it, so each part is cut out by its position."""

    def __init__(self, url: str, variables: Variables) -> None:
        found = ADDRESS.fullmatch(url)
        assert found  # the config has checked it
        self._url, self._parts, self._variables = url, found, variables
        self._fillings = variables.fillings_of(url)
        start, end = found.span("user")
        # Those within a longer variable stay in it, and curl reads them from the address.
        is_inside = any(one.start < start and end < one.end for one in self._fillings)
        self._credentials = None if is_inside else found["user"]

    @property
    def path(self) -> str:
        return self._parts["path"]

    def user(self) -> str | None:
        """Return the credentials as `user:password`."""
        if not self._credentials:
            return None
        user, _, password = map(unquote, self._credentials.partition(":"))
        user = user and self._variables.marker("URL_USER", "the user in the address", user)
        password = password and self._variables.marker("URL_PASSWORD", "its password", password)
        return f"{user}:{password}"

    def up_to(self, path: str) -> str:
        """Return it without credentials, as far as this beginning of its path."""
        end = self._parts.start("path") + len(path)
        if self._credentials is None:
            text = self._cut(0, end)
        else:
            at, after = self._parts.span("user")
            text = self._cut(0, at) + self._cut(after + 1, end)
        secrets = secrets_in_path(self._url)
        segments = re.split(r"(/|\{\{.*?\}\})", self._variables.in_plain(text))
        return "".join(self._hidden(one, secrets) for one in segments)

    def query(self) -> str:
        return self._variables.in_query(self._cut(*self._parts.span("query")))

    def _hidden(self, segment: str, secrets: list[str]) -> str:
        if segment in secrets:
            return self._variables.marker("URL_PATH", "that part of the address's path", segment)
        return segment

    def _cut(self, start: int, end: int) -> str:
        text = ""
        for filling in self._fillings:
            first, last = max(filling.start, start), min(filling.end, end)
            if first < last:
                text += self._url[start:first] + self._part_of(filling, first, last)
                start = last
        return text + self._url[start:end]

    def _part_of(self, filling: Filling, start: int, end: int) -> str:
        """The shell cuts the part out, so the variable needs only the value that it has."""
        value, part = self._url[filling.start : filling.end], self._url[start:end]
        before, after = self._url[filling.start : start], self._url[end : filling.end]
        if part == value or "{{" in value:
            return self._variables.in_variable(filling.name, part, is_whole=part == value)
        if before.endswith("?") and not after:
            return self._variables.in_variable(filling.name, value, trim=r"#*\?")
        if not before and not after.startswith("@"):
            dropped, mark, _ = after.partition("?")
            pattern = re.sub(r"[^/]", "?", dropped) + (r"\?*" if mark else "")
            return self._variables.in_variable(filling.name, value, trim=f"%%{pattern}")
        return self._variables.in_variable(filling.name, part, is_whole=False)
