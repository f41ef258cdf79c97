"""Everything that one running server holds."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Any

from filelock import FileLock, Timeout

from renal import api
from renal.server.jobs import Jobs
from renal.server.sessions import Sessions
from renal.settings import Settings
from renal.store.datastore import open_datastore
from renal.store.records import DRAFT, Label, Scan
from renal_core.errors import ConflictError
from renal_core.models import DEFAULT_MODEL
from renal_infers.segmenter import Segmenter

logger = logging.getLogger(__name__)

_SYNC_SECONDS = 2.0


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_datastore(settings)
        self.workspace = self.store.workspace
        self._lock = FileLock(self.workspace.path / "server.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout as error:
            raise ConflictError(f"another server is using {self.workspace.path}") from error
        self.workspace.sweep()
        self.sessions = Sessions(self.workspace.folder("tmp") / "sessions")
        self.batch_jobs = Jobs("batch inference")
        #: Bounds memory: further requests that need a whole scan wait their turn.
        self.scans_at_once = threading.BoundedSemaphore(3)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self.store.sync()
        self.segmenter(DEFAULT_MODEL)
        self._repeat(self.store.sync, _SYNC_SECONDS)
        self._repeat(self.sessions.expire, 60)

    def stop(self) -> None:
        self._stopping.set()
        self.batch_jobs.stop()
        for thread in self._threads:
            thread.join(10)
        self.sessions.expire(everything=True)
        self._lock.release()

    def segmenter(self, model: str) -> Segmenter:
        return api.load_segmenter(model, self.settings.device)

    def save_draft(self, scan: Scan, result: api.Result, tag: str = DRAFT) -> Label:
        figures = result.measurements
        names = self.segmenter(figures["model"]).model.labels
        info: dict[str, Any] = {
            "model": figures["model"],
            "params": figures | {"label_names": names},
        }
        return self.store.save_label(
            scan, result.label, tag=tag, author=figures["model"], info=info,
            model_version=figures["model_version"],
        )  # fmt: skip

    def _repeat(self, action: Callable[[], object], seconds: float) -> None:
        def loop() -> None:
            while not self._stopping.wait(seconds):
                try:
                    action()
                except Exception:
                    logger.exception("A background task failed, and will be tried again")

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()
