"""Decides, before any route sees it, whether a request is served and for whom."""

import hashlib
import re
from urllib.parse import quote, urlencode

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive, Scope, Send

from renal.server import origins
from renal.server.accounts import LOCAL_USER, Accounts, Role, Roster, User
from renal.server.failures import explain_failures, refusal
from renal.server.grants import Grants
from renal.server.limits import Limits, LoginAttempts
from renal.store.workspace import Workspace
from renal_core.errors import UnavailableError

__all__ = ["LOCAL_USER", "PUBLIC", "Guard", "Role", "User"]

#: All that is served without a login once there are accounts.
PUBLIC = frozenset({"GET /auth/", "POST /auth/token", "GET /login", "POST /login"})

_KEY_PREFIX = re.compile(r"/key/([^/]*)")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}

#: A route may set its own.
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Serves this machine while there are no accounts, and their holders once there are.

    Routes find it as ``scope["guard"]``, and who is asking as ``scope["user"]``. An open socket
    awaits ``scope["admit"]()`` to learn whether its user is still let in.
    """

    def __init__(self, app: FastAPI, workspace: Workspace) -> None:
        explain_failures(app)
        self.app = app
        self.accounts = Accounts(workspace.path)
        self.attempts = LoginAttempts()
        # Browsers share cookies between the ports of a host, so each workspace names its own.
        self.cookie = f"renal-{hashlib.sha256(bytes(workspace.path)).hexdigest()[:8]}"
        self._limited = Limits(app)
        self._grants = Grants()
        self._loaded: tuple[tuple[int, ...], Roster] = (), Roster({})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        send = _with_headers(send)
        try:
            route, key = _take_route(scope)
            request = HTTPConnection(scope)

            async def admit() -> User | None:
                return self._admit(request, route, key, await self._roster())

            user = await admit()
            scope.update(guard=self, user=user, admit=admit, by_key=key is not None)
            if user and route.startswith("POST /activelearning/") and _bearer(request):
                send = self._grants.watching(request, user, send)
            await self._limited(scope, receive, send)
        except HTTPException as error:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": 1008})
            else:
                await refusal(error)(scope, receive, send)

    def token(self, request: HTTPConnection) -> str:
        """Slicer's or a script's token, or else the browser's."""
        return _bearer(request) or request.cookies.get(self.cookie, "")

    def _admit(
        self, request: HTTPConnection, route: str, key: str | None, roster: Roster
    ) -> User | None:
        reason = None if roster.users else origins.not_local(request)
        if reason := reason or origins.from_another_site(request):
            raise HTTPException(403, reason)
        if not roster.users:
            return LOCAL_USER
        if key is not None:
            if user := roster.holder(key, "key"):
                return user
            raise HTTPException(401, "the key in this address is wrong or has expired", _CHALLENGE)
        user = roster.holder(self.token(request), "login")
        if not user and route == "GET /datastore/image":
            granted = self._grants.redeem(request)
            user = roster.users.get(granted.name) if granted else None
        if user or route in PUBLIC:
            return user
        if route.startswith("GET ") and "text/html" in request.headers.get("accept", ""):
            raise HTTPException(303, "log in first", {"Location": _login_address(request.scope)})
        raise HTTPException(401, "log in first; the last login may have expired", _CHALLENGE)

    async def _roster(self) -> Roster:
        """Costs one ``stat``, unless the accounts have changed."""
        try:
            stamp = self.accounts.stamp()
            if stamp != self._loaded[0]:
                self._loaded = stamp, await run_in_threadpool(self.accounts.roster)
        except (UnavailableError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise HTTPException(503, f"the accounts cannot be read: {cause}") from error
        return self._loaded[1]


def _take_route(scope: Scope) -> tuple[str, str | None]:
    """The method and path, and a key that stood before the path. Routes never see the key."""
    root = scope.setdefault("root_path", "")
    path = scope["path"].removeprefix(root)
    if key := _KEY_PREFIX.match(path):
        path = path[key.end() :] or "/"
        scope.update(path=root + path, raw_path=quote(root + path).encode())
    return f"{scope.get('method', 'SOCKET')} {path}", key[1] if key else None


def _bearer(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _login_address(scope: Scope) -> str:
    query = scope["query_string"].decode("latin-1")
    asked = quote(scope["path"]) + (f"?{query}" if query else "")
    return f"{scope['root_path']}/login?{urlencode({'next': asked})}"


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return sending
