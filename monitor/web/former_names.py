"""Leading from an address with a monitor's former name to the same page under its new one."""

from urllib.parse import urlencode

from fastapi import HTTPException, Request

from monitor.store import monitors
from monitor.web.prefix import link, quoted, route_path
from monitor.web.site import site_of

MONITOR_PAGE = "/monitors/"
# The parameters that may name a monitor, and what then comes before the name.
NAMING = {"monitor": "", "monitor_a": "", "monitor_b": "", "a": "monitor:", "b": "monitor:"}


def follow_renames(request: Request) -> None:
    """Every page depends on this, so that none can forget it. A name may be reused, so no 301."""
    asked = quoted(request.scope["path"]), request.query_params.multi_items()
    path, query = asked[0], [(key, _renamed_in(request, key, value)) for key, value in asked[1]]
    if (route := route_path(request)).startswith(MONITOR_PAGE):
        name = route.removeprefix(MONITOR_PAGE)
        if (new := _present_name(request, name)) != name:
            path = link("monitors", new)
    if (path, query) != asked:
        address = f"{path}?{urlencode(query, safe='@:,')}" if query else path
        raise HTTPException(307, "the monitor has a new name", {"location": address})


def _renamed_in(request: Request, key: str, value: str) -> str:
    if not value or key not in NAMING or not value.startswith(NAMING[key]):
        return value
    return NAMING[key] + _present_name(request, value.removeprefix(NAMING[key]))


def _present_name(request: Request, name: str) -> str:
    with site_of(request).context.database.read() as connection:
        return monitors.successor(connection, name) or name
