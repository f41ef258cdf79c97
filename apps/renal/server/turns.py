"""Lets background work wait while annotators are being served."""

import threading
import time

#: Clicks come in bursts, so background work holds off a little after each request.
_QUIET_SECONDS = 1.5

#: It goes ahead anyway after this long, so that a busy site still gets its scores.
_PATIENCE_SECONDS = 20.0

#: Bounds memory: further requests that need a whole scan wait their turn.
_SCANS_AT_ONCE = 3


class Turns:
    """A context manager for an annotator's request that needs the processor and a scan."""

    def __init__(self) -> None:
        self._places = threading.BoundedSemaphore(_SCANS_AT_ONCE)
        self._lock = threading.Lock()
        self._active = 0
        self._last = -_QUIET_SECONDS

    def __enter__(self) -> None:
        self._places.acquire()
        self._count(+1)

    def __exit__(self, *_: object) -> None:
        self._count(-1)
        self._places.release()

    def note(self) -> None:
        """Holds background work off, for work that takes no place."""
        self._count(0)

    def wait_for_quiet(self, stop: threading.Event) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._active or time.monotonic() < self._last + _QUIET_SECONDS:
            if stop.wait(0.05) or time.monotonic() > deadline:
                return

    def _count(self, change: int) -> None:
        with self._lock:
            self._active += change
            self._last = time.monotonic()
