"""How large a request may be, and how many may come."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from anyio import to_thread
from cachetools import TTLCache
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 4 << 30
MAX_BODY_BYTES = 1 << 20
#: Requests that move or work on a whole scan, running or waiting for their turn.
MAX_HEAVY_REQUESTS = 100

#: Wrong passwords allowed, until none has been tried for ``LOCKOUT_SECONDS``.
MAX_FAILURES = {"name at address": 10, "address": 50, "name": 100}
LOCKOUT_SECONDS = 300

_HEAVY = re.compile(
    r"(GET|PUT) /datastore/(image|label)|PUT /(datastore|session)/?|POST /infer/.*|GET /report.*"
    r"|POST /live/(records|cases|rooms/[^/]+/(file|scan))"
    r"|(GET|POST) /prompts/(picture|label|mask|cut)|(GET|POST) /slides.*"
)
_SPARE_THREADS = 60
_MAX_LOGINS_AT_ONCE = 30


class Limits:
    """Refuses a body that is too large before reading it, and keeps threads for light requests."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._heavy = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, headers = scope.get("method"), Headers(scope=scope)
        heavy = bool(_HEAVY.fullmatch(f"{method} {scope['path'].removeprefix(scope['root_path'])}"))
        upload = heavy and headers.get("content-type", "").lower().startswith("multipart/")
        limit = MAX_UPLOAD_BYTES if upload else MAX_BODY_BYTES
        # Once logged in, MONAI Label's client repeats its last upload's length on bodiless calls.
        if method in ("POST", "PUT", "PATCH"):
            _check_size(int(headers.get("content-length", 0)), limit)
        if heavy and self._heavy >= MAX_HEAVY_REQUESTS:
            raise HTTPException(429, f"{self._heavy} requests for scans are waiting; try later")
        to_thread.current_default_thread_limiter().total_tokens = (
            MAX_HEAVY_REQUESTS + _SPARE_THREADS
        )
        self._heavy += heavy
        try:
            await self.app(scope, _counting(receive, limit), send)
        finally:
            self._heavy -= heavy


def _counting(receive: Receive, limit: int) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        _check_size(size, limit)
        return message

    return counted


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the request is too large; the limit here is {limit >> 20} MiB")


class LoginAttempts:
    """Slows guessing. One address alone cannot lock an account for the others."""

    def __init__(self) -> None:
        self._counts: TTLCache[tuple[str, ...], int] = TTLCache(100_000, LOCKOUT_SECONDS)
        self._lock = threading.Lock()
        self._running = 0

    @contextmanager
    def attempt(self, name: str, address: str) -> Iterator[None]:
        """It counts from the start, so that parallel guesses do too, and is undone on success."""
        name = name[:100]
        keys = [("name at address", name, address), ("address", address), ("name", name)]
        with self._lock:
            if any(self._counts.get(key, 0) >= MAX_FAILURES[key[0]] for key in keys):
                raise HTTPException(
                    429,
                    f"too many wrong passwords; wait {LOCKOUT_SECONDS // 60} minutes",
                    {"Retry-After": str(LOCKOUT_SECONDS)},
                )
            if self._running >= _MAX_LOGINS_AT_ONCE:
                raise HTTPException(429, "too many logins at once; try again")
            self._count(keys, 1)
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
        with self._lock:
            self._count(keys, -1)
            self._counts.pop(keys[0], None)

    def _count(self, keys: list[tuple[str, ...]], step: int) -> None:
        for key in keys:
            self._counts[key] = max(self._counts.get(key, 0) + step, 0)
