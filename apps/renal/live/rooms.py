"""A room shows one source at a time to all of its viewers."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from renal.live.broadcast import Broadcast
from renal.live.sources import Source
from renal.store.workspace import Workspace
from renal_core.errors import BusyError, ConflictError, NotFoundError, RenalError

if TYPE_CHECKING:
    from renal_infers.ultrasound import UsSegmenter

MAX_ROOMS, MAX_VIEWERS = 32, 32

#: A room that no one watches or pushes to is emptied after this long.
UNATTENDED_SECONDS = 60

type Wake = Callable[[], None]


class Room:
    def __init__(self) -> None:
        self.broadcast: Broadcast | None = None
        self.viewers: tuple[Wake, ...] = ()
        self.attended = time.monotonic()

    @property
    def running(self) -> Broadcast | None:
        broadcast = self.broadcast
        return broadcast if broadcast and broadcast.state["running"] else None

    def wake(self) -> None:
        for wake in self.viewers:
            wake()


class Rooms:
    """Threads may share it. ``busy`` is called for each frame."""

    def __init__(self, workspace: Workspace, addresses: str, busy: Callable[[], None]) -> None:
        self.addresses = _by_name(addresses)
        self._workspace = workspace
        self._busy = busy
        self._rooms: dict[str, Room] = {}
        self._lock = threading.Lock()

    def running(self) -> list[str]:
        with self._lock:
            return sorted(name for name, room in self._rooms.items() if room.running)

    @contextmanager
    def watching(self, name: str, wake: Wake) -> Iterator[Room]:
        """``wake`` is called, from any thread, when the room has something new."""
        with self._lock:
            room = self._room(name)
            if len(room.viewers) >= MAX_VIEWERS:
                raise BusyError(f"the limit is {MAX_VIEWERS} viewers in a room")
            room.viewers += (wake,)
        try:
            yield room
        finally:
            with self._lock:
                room.viewers = tuple(other for other in room.viewers if other is not wake)

    def start(self, name: str, source: Source, owner: str, segmenter: UsSegmenter) -> Broadcast:
        """It takes the place of the owner's own source, but not of one that another is running."""

        def changed() -> None:
            self._busy()
            room.wake()

        broadcast = Broadcast(source, owner, segmenter, self._workspace.folder("tmp"), changed)
        with self._lock:
            room = self._room(name)
            self._stop(room, owner)
            room.broadcast = broadcast
            broadcast.thread.start()
        room.wake()
        return broadcast

    def stop(self, name: str, owner: str | None) -> None:
        """Without an owner, whoever's source it is."""
        with self._lock:
            if room := self._rooms.get(name):
                self._stop(room, owner)

    def clip_packet(self, name: str, source: str, at: int) -> bytes:
        room = self._rooms.get(name)
        broadcast = room.broadcast if room else None
        if not broadcast or not broadcast.reel or broadcast.source.id != source:
            raise NotFoundError("that clip is no longer in this room")
        return broadcast.reel.packet(at)

    def expire(self) -> None:
        with self._lock:
            for name, room in list(self._rooms.items()):
                running = room.running
                if room.viewers or (running and running.source.kind == "push"):
                    room.attended = time.monotonic()
                elif time.monotonic() > room.attended + UNATTENDED_SECONDS:
                    self._stop(self._rooms.pop(name), None)

    def close(self) -> None:
        with self._lock:
            running = [room.running for room in self._rooms.values()]
        for broadcast in filter(None, running):
            broadcast.stop()
            broadcast.thread.join(timeout=5)

    def _room(self, name: str) -> Room:
        if name not in self._rooms and len(self._rooms) >= MAX_ROOMS:
            raise BusyError(f"the limit is {MAX_ROOMS} rooms in use")
        room = self._rooms.setdefault(name, Room())
        room.attended = time.monotonic()
        return room

    def _stop(self, room: Room, owner: str | None) -> None:
        if running := room.running:
            if owner not in (None, running.owner):
                raise ConflictError(f"{running.owner} is using this room; choose another")
            running.stop()


def _by_name(setting: str) -> dict[str, str]:
    pairs = [item.partition("=")[::2] for item in setting.split(";") if item.strip()]
    addresses = {name.strip(): address.strip() for name, address in pairs}
    # An address without a name could pass for one, if it has a query. It may hold a password.
    if not all(name and ":" not in name and address for name, address in addresses.items()):
        raise RenalError("bad setting live_sources: each source must be NAME=ADDRESS")
    return addresses
