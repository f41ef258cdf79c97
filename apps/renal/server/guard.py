"""Decides, before any route sees it, whether a request is served and for whom."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from renal.store.workspace import Workspace


class Role(IntEnum):
    """Each role may do all that the lower ones may."""

    annotator = 1
    reviewer = 2
    admin = 3


@dataclass(frozen=True)
class User:
    name: str
    role: Role


#: Whoever sits at the machine, while there are no accounts.
LOCAL_USER = User("local", Role.admin)


class Guard:
    """Serves only this machine, and only pages that came from this server."""

    def __init__(self, app: ASGIApp, workspace: Workspace) -> None:
        self.app = app
        self.workspace = workspace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            if reason := _refusal(scope):
                await JSONResponse({"detail": reason}, 403)(scope, receive, send)
                return
            scope["user"] = LOCAL_USER
        await self.app(scope, receive, send)


def _refusal(scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    host, origin = headers.get("host", ""), headers.get("origin")
    if not _is_loopback((scope.get("client") or [""])[0]):
        return "only clients on this machine are served"
    if not _is_loopback(host.rpartition(":")[0].strip("[]") or host):
        return "the Host header must name this machine, as localhost or 127.0.0.1"
    if origin and urlsplit(origin).netloc != host:
        return "requests from other sites' pages are refused"
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
