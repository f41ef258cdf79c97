"""Background jobs, reported in the shape that MONAI Label's clients expect."""

import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from renal_core.errors import BusyError, NotFoundError, RenalError, UnavailableError

logger = logging.getLogger(__name__)

#: Does the work, and returns early once the event is set.
type Work = Callable[[threading.Event], Any]

_JOBS_REMEMBERED = 20

#: After a job was stopped, none should start by itself for this long.
_STOPPED_SECONDS = 300

#: After a failure the rest is short, since most outages are, and doubles while they go on.
_FIRST_REST_SECONDS, _LAST_REST_SECONDS = 10, 1800


class Jobs:
    """Jobs of one kind, of which one runs at a time."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._jobs: deque[dict[str, Any]] = deque(maxlen=_JOBS_REMEMBERED)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._rested = 0.0
        self._next_rest = _FIRST_REST_SECONDS
        self._thread: threading.Thread | None = None

    @property
    def running(self) -> bool:
        return bool(self._jobs) and self._jobs[-1]["status"] == "RUNNING"

    @property
    def latest(self) -> dict[str, Any] | None:
        return self._jobs[-1] if self._jobs else None

    @property
    def resting(self) -> bool:
        """Whether a job should not start by itself now."""
        return self.running or time.monotonic() < self._rested

    def start(self, request: dict[str, Any], work: Work, *, wait: bool = False) -> Any:
        """Return the job's status, or with ``wait`` its result."""
        job: dict[str, Any] = {"id": uuid.uuid4().hex, "status": "RUNNING", "request": request}
        job |= {"start_ts": _now(), "end_ts": None, "result": None, "details": ["started"]}
        with self._lock:
            if self.running:
                raise BusyError(f"a {self.kind} job is already running")
            self._jobs.append(job)
            self._stop = threading.Event()
            failures: list[Exception] = []
            thread = self._thread = threading.Thread(
                target=self._run, args=(job, work, failures), daemon=True
            )
            thread.start()
        if not wait:
            return dict(job)
        thread.join()
        for error in failures:
            if isinstance(error, UnavailableError | OSError):
                raise error
            raise RenalError(f"the {self.kind} job failed: {job['details']}")
        return job["result"]

    def status(self, *, everything: bool = False, only_running: bool = False) -> Any:
        if not self._jobs or (only_running and not self.running):
            raise NotFoundError(f"no {self.kind} job {'is running' if only_running else 'has run'}")
        return list(self._jobs) if everything else self._jobs[-1]

    def stop(self) -> dict[str, Any] | None:
        if not self.running or self._thread is None:
            return None
        self._stop.set()
        self._thread.join(30)
        return self._jobs[-1]

    def _run(self, job: dict[str, Any], work: Work, failures: list[Exception]) -> None:
        try:
            job["result"] = work(self._stop)
            status = "STOPPED" if self._stop.is_set() else "DONE"
        except Exception as error:
            explained = isinstance(error, RenalError | OSError)
            logger.error("A %s job failed", self.kind, exc_info=not explained)
            failures.append(error)
            job["details"], status = [str(error)], "ERROR"
        self._rest(status)
        job |= {"status": status, "end_ts": _now()}

    def _rest(self, status: str) -> None:
        seconds = {"DONE": 0, "STOPPED": _STOPPED_SECONDS, "ERROR": self._next_rest}[status]
        self._rested = time.monotonic() + seconds
        self._next_rest = (
            min(2 * seconds, _LAST_REST_SECONDS) if status == "ERROR" else _FIRST_REST_SECONDS
        )


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
