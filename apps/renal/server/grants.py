"""Slicer's Next Sample logs in, and then downloads the scan without its token."""

import json
from contextlib import suppress

from cachetools import TTLCache
from starlette.requests import HTTPConnection
from starlette.types import Message, Send

from renal.server.accounts import User
from renal.server.origins import client_address

GRANT_SECONDS = 60


class Grants:
    """Lets the address that was just handed a case download that one scan, once."""

    def __init__(self) -> None:
        self._open: TTLCache[tuple[str, str], User] = TTLCache(1000, GRANT_SECONDS)

    def watching(self, request: HTTPConnection, user: User, send: Send) -> Send:
        """Pass on a reply to Next Sample, and grant the scan that it names."""

        async def watched(message: Message) -> None:
            with suppress(ValueError, KeyError, TypeError):
                self._open[client_address(request), json.loads(message["body"])["id"]] = user
            await send(message)

        return watched

    def redeem(self, request: HTTPConnection) -> User | None:
        scan = request.query_params.get("image", "")
        return self._open.pop((client_address(request), scan), None)
