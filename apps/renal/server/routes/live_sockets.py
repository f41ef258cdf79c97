"""The WebSockets that frames are pushed to and watched on. See docs/api.md."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocketState

from renal.live.packets import PROTOCOL_VERSION, Text
from renal.live.rooms import Room
from renal.live.sources import Latest, pushed
from renal.server.routes.live import RoomName, start
from renal_core.errors import ConflictError, RenalError

router = APIRouter(prefix="/live/rooms")

_CHECK_SECONDS = 1
_REFUSED = 1008
_MAX_REASON_BYTES = 120


@router.websocket("/{room}/push")
async def push(socket: WebSocket, room: RoomName, name: Text = "Pushed frames") -> None:
    packets, problems = Latest[bytes](), asyncio.Queue[str](maxsize=10)

    def refuse(problem: str) -> None:
        if not problems.full():
            problems.put_nowait(problem)

    async def take() -> None:
        async for message in _messages(socket):
            if isinstance(message, bytes):
                packets.put(message)
            else:
                refuse("a frame must be a binary message")

    async def complain() -> None:
        while True:
            await socket.send_json({"problem": await problems.get()})

    async def until_replaced() -> None:
        while not packets.closed:
            await asyncio.sleep(_CHECK_SECONDS / 10)
        raise ConflictError("this source was stopped, or another took its place")

    source = pushed(name, packets, _from_any_thread(refuse))
    async with _accepted(socket):
        try:
            site, user = socket.app.state.site, socket.scope["user"]
            await run_in_threadpool(start, site, room, source, user)
            await socket.send_json({"protocol": PROTOCOL_VERSION, "source": source.id})
            await _first_of(take(), complain(), until_replaced(), _while_admitted(socket))
        finally:
            packets.close()


@router.websocket("/{room}/watch")
async def watch(
    socket: WebSocket, room: RoomName, window: Annotated[int | None, Query(ge=1, le=100)] = None
) -> None:
    """With a ``window``, no more frames than that are sent ahead of the viewer's replies."""
    viewer = _Viewer(socket, window)
    async with _accepted(socket):
        with socket.app.state.site.rooms.watching(room, _from_any_thread(viewer.news.set)) as seen:
            await _first_of(viewer.send(seen), viewer.listen(), _while_admitted(socket))


class _Viewer:
    """Takes whatever is newest each time that it is ready, and so skips what it is too slow for."""

    def __init__(self, socket: WebSocket, window: int | None) -> None:
        self.news = asyncio.Event()
        self._socket = socket
        self._window = window
        self._unanswered = 0

    async def send(self, room: Room) -> None:
        told: object = ()
        shown = None
        while True:
            self.news.clear()
            broadcast = room.broadcast
            state, packet = (broadcast.state, broadcast.packet) if broadcast else (None, None)
            if state is not told:
                told = state
                message = {"protocol": PROTOCOL_VERSION, "source": state}
                await self._socket.send_text(json.dumps(message))
            ready = self._window is None or self._unanswered < self._window
            if packet and packet is not shown and ready:
                shown = packet
                self._unanswered += 1
                await self._socket.send_bytes(packet)
            await self.news.wait()

    async def listen(self) -> None:
        async for _ in _messages(self._socket):
            self._unanswered = max(self._unanswered - 1, 0)
            self.news.set()


@asynccontextmanager
async def _accepted(socket: WebSocket) -> AsyncIterator[None]:
    """A refusal closes the socket, with its reason."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            yield
        except (RenalError, HTTPException) as error:
            reason = str(getattr(error, "detail", error)).encode()[:_MAX_REASON_BYTES]
            if socket.client_state == socket.application_state == WebSocketState.CONNECTED:
                await socket.close(_REFUSED, reason.decode(errors="ignore"))


async def _messages(socket: WebSocket) -> AsyncIterator[bytes | str]:
    while (message := await socket.receive())["type"] == "websocket.receive":
        yield message["text"] if message.get("bytes") is None else message["bytes"]


async def _while_admitted(socket: WebSocket) -> None:
    """Ends when the login does."""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        await socket.scope["admit"]()


async def _first_of(*jobs: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _from_any_thread(function: Callable[..., None]) -> Callable[..., Any]:
    return partial(asyncio.get_running_loop().call_soon_threadsafe, function)
