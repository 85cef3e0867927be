"""Where a request is from: this machine, a proxy, or another site."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

from fastapi import Request

from monitor.formats import plain, shorten

PROXY_HEADERS = ("forwarded", "via", "x-real-ip")
MAX_NAME = 200


def is_loopback(address: str) -> bool:
    """Of a host, with or without a port, or of a URL."""
    try:
        return ip_address(address).is_loopback
    except ValueError:
        name = _host_name(address)
        return name == "localhost" or (name != address and is_loopback(name))


def is_direct(request: Request) -> bool:
    """Whether a request that arrived on loopback also began on this machine."""
    # Another site can point its own name at 127.0.0.1 and read the replies.
    if not is_loopback(request.headers.get("host", "")):
        return False
    # With its defaults nginx adds no header, but unlike browsers and curl it speaks HTTP/1.0.
    if request.scope["http_version"] == "1.0":
        return False
    names = request.headers.keys()
    return not any(name in PROXY_HEADERS or name.startswith("x-forwarded-") for name in names)


def named_person(
    request: Request, header: str, proxies: Sequence[IPv4Network | IPv6Network]
) -> str | None:
    """Return whom a sign-in proxy names, if the connection itself is from one."""
    names = request.headers.getlist(header)
    # Of two, one may be the visitor's own, which the proxy passed on.
    if len(names) != 1 or not _is_among(request.client.host if request.client else "", proxies):
        return None
    name = names[0].encode("latin-1").decode(errors="replace")
    return plain(shorten(name, MAX_NAME)) or None


def is_from_another_site(request: Request, public_url: str | None) -> bool:
    ours = filter(None, (request.headers.get("host"), urlsplit(public_url or "").netloc))
    origin, sent_from = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if sent_from in ("cross-site", "same-site"):
        return True
    return not (origin is None or origin.partition("://")[2] in ours or sent_from == "same-origin")


def _is_among(peer: str, networks: Sequence[IPv4Network | IPv6Network]) -> bool:
    try:
        address = ip_address(peer)
    except ValueError:
        return False
    # An IPv4 address has a second spelling in IPv6, which either side may use.
    other = address.ipv4_mapped if address.version == 6 else IPv6Address(f"::ffff:{address}")
    return any(one in network for one in (address, other) if one for network in networks)


def _host_name(address: str) -> str:
    try:
        return urlsplit(f"//{address.split('://', 1)[-1]}").hostname or ""
    except ValueError:
        return ""
