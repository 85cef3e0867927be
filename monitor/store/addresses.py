"""Reading DRIFTBELL_DATABASE_URL."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from monitor.errors import InputError

VARIABLE = "DRIFTBELL_DATABASE_URL"
WANTED = "write sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"
SEVERAL_HOSTS = re.compile(r"([^/]*//(?:[^@]*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")
# Without these, a server that vanishes leaves a query waiting for many minutes.
POSTGRES_TIMEOUTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
PRIMARY_ONLY = {"target_session_attrs": "read-write"}


def parse_url(text: str) -> URL:
    if text.startswith("sqlite:///"):  # not parsed, since a folder's name may hold ? or %
        path = text.removeprefix("sqlite:///")
        if path in ("", ":memory:"):
            raise InputError(f"history needs a file; {WANTED}", VARIABLE)
        return URL.create("sqlite", database=str(Path(path).absolute()))
    try:
        url = _with_hosts_in_query(text)
    except (ArgumentError, ValueError):
        raise InputError(f"not a database URL; {WANTED}", VARIABLE) from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"'{url.drivername}' is not supported; {WANTED}", VARIABLE)
    if "@" in (url.host or ""):
        raise InputError("write @ in the password as %40", VARIABLE)
    _refuse_unknown_options(url)
    # Of several hosts, the first that answers may be a standby.
    defaults = POSTGRES_TIMEOUTS | (PRIMARY_ONLY if "," in _hosts_in_query(url) else {})
    return url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query))


def place_of(url: URL) -> str:
    """Where the database is, without its password."""
    if url.drivername == "sqlite":
        return str(url.database)
    user, name = f"{url.username}@" if url.username else "", url.database or ""
    if hosts := _hosts_in_query(url):
        return f"postgresql://{user}{hosts}/{name}"
    return str(url.set(drivername="postgresql", query={}))


def _with_hosts_in_query(text: str) -> URL:
    """libpq takes `one:5432,two:5432` in a host's place, and SQLAlchemy only in the query."""
    if not (match := SEVERAL_HOSTS.fullmatch(text)):
        return make_url(text)
    servers = [urlsplit(f"//{one}") for one in match[2].split(",")]
    hosts = ",".join(one.hostname or "" for one in servers)
    ports = ",".join(str(one.port or 5432) for one in servers)
    return make_url(match[1] + (match[3] or "")).update_query_dict({"host": hosts, "port": ports})


def _hosts_in_query(url: URL) -> str:
    return ",".join(url.normalized_query.get("host", ()))


def _refuse_unknown_options(url: URL) -> None:
    from psycopg.pq import Conninfo

    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    if unknown := sorted(url.query.keys() - known):
        cause = f"Postgres has no option '{unknown[0]}'; remove it. A pooler needs none"
        raise InputError(cause, VARIABLE)
