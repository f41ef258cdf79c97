"""Scans that a client has uploaded for a while, without adding them to the datastore."""

import secrets
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from renal_core.errors import ConflictError, NotFoundError

DEFAULT_SECONDS = 3600
MAX_SECONDS = 24 * 3600
MAX_SESSIONS = 200


@dataclass
class Session:
    id: str
    owner: str
    image: Path
    """A file, or a folder of DICOM files."""
    seconds: int
    created: float
    used: float


class Sessions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[str, Session] = {}
        self._lock = threading.Lock()

    def add(self, image: Path, *, owner: str, seconds: int) -> Session:
        """Takes over the file or folder."""
        if len(self._open) >= MAX_SESSIONS:
            raise ConflictError(f"{MAX_SESSIONS} sessions are open, which is the limit")
        key, now = secrets.token_hex(16), time.time()
        (self._folder / key).mkdir(parents=True)
        kept = image.rename(self._folder / key / image.name)
        with self._lock:
            self._open[key] = Session(key, owner, kept, seconds or DEFAULT_SECONDS, now, now)
            return self._open[key]

    def get(self, key: str, *, owner: str) -> Session:
        self.expire()
        session = self._open.get(key)
        if session is None or session.owner != owner:
            raise NotFoundError("there is no such session; it may have expired")
        session.used = time.time()
        return session

    def remove(self, session: Session) -> None:
        with self._lock:
            self._open.pop(session.id, None)
        shutil.rmtree(session.image.parent, ignore_errors=True)

    def expire(self, *, everything: bool = False) -> None:
        with self._lock:
            sessions = list(self._open.values())
        for session in sessions:
            if everything or time.time() > session.used + session.seconds:
                self.remove(session)
