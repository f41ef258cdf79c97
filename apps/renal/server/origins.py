"""Where a request comes from. Each check gives its reason for refusing, or None."""

import ipaddress
import re

from starlette.requests import HTTPConnection

_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_RELAY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
_ADVICE = "until there is an account; see `renal accounts add`"


def not_local(request: HTTPConnection) -> str | None:
    if not is_loopback(client_address(request)):
        return f"only clients on this machine are served {_ADVICE}"
    # nginx adds no header unless told to, but it has long relayed in HTTP/1.0.
    if request.scope.get("http_version") == "1.0" or any(
        name.startswith(_RELAY_HEADERS) for name in request.headers
    ):
        return f"requests relayed by a proxy are refused {_ADVICE}"
    host = _HOST.fullmatch(request.headers.get("host", ""))
    if not host or not is_loopback(host["ipv6"] or host["name"]):
        return f"the Host header must be localhost or 127.0.0.1 {_ADVICE}"
    return None


def from_another_site(request: HTTPConnection) -> str | None:
    """Another site may link to our pages, and nothing more. Another port is another site."""
    headers = request.headers
    origin = headers.get("origin")
    foreign = origin not in (None, *(f"{s}://{headers.get('host')}" for s in ("http", "https")))
    link = request.scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
    if foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not link):
        return "requests from other sites' pages are refused"
    return None


def client_address(request: HTTPConnection) -> str:
    return request.client.host if request.client else ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
