"""Connections to an archive, which may close an idle one just as it is used again."""

from contextlib import suppress
from typing import Any

import httpx

_HUNG_UP = httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError


class ResendingTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Sends a request once more if no answer began. Storing an instance twice stores it once."""

    def __init__(self, **options: Any) -> None:
        self._blocking = httpx.HTTPTransport(**options)
        self._awaited = httpx.AsyncHTTPTransport(**options)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with suppress(*_HUNG_UP):
            return self._blocking.handle_request(request)
        return self._blocking.handle_request(request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        with suppress(*_HUNG_UP):
            return await self._awaited.handle_async_request(request)
        return await self._awaited.handle_async_request(request)
