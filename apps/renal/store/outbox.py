"""Sending saved labels, and withdrawals, from the workspace to the folder or archive."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from filelock import FileLock

from renal.store.records import Label
from renal.store.workspace import StorageError
from renal_core.errors import RenalError, UnavailableError

if TYPE_CHECKING:
    from renal.store.label_store import LabelStore

logger = logging.getLogger(__name__)

#: The pause after a failure doubles from the first to the last.
FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 2.0, 300.0


class Outbox:
    """The rows of ``labels`` that are pending. A row's ``problem`` says what holds it up."""

    def __init__(self, store: LabelStore) -> None:
        self._store, self._backend, self._workspace = store, store.backend, store.workspace
        self._among_threads = threading.Lock()
        self._among_processes = FileLock(store.workspace.path / "outbox.lock")
        self._pauses: dict[int, tuple[float, float]] = {}

    def send(self, scan: str | None = None) -> None:
        """Try each label that is due, of all scans or of one, oldest first."""
        query = "SELECT version FROM labels WHERE pending AND scan = coalesce(?, scan) ORDER BY 1"
        for (version,) in self._workspace.rows(query, scan):
            if time.monotonic() >= self._pauses.get(version, (0, 0))[0] and not self._try(version):
                return

    def hurry(self) -> None:
        """The folder or archive is back, so nothing need wait."""
        self._pauses.clear()

    def _try(self, version: int) -> bool:
        """False if the next label would only meet the same time-out, or the same full disk."""
        with self._among_threads, self._among_processes:
            query = "SELECT * FROM labels WHERE version = ? AND pending"
            for label in map(Label.from_row, self._workspace.rows(query, version)):
                try:
                    self._deliver(label)
                except Exception as error:  # Whatever it is, the other labels must get through.
                    self._put_off(label, error)
                    return not isinstance(error, UnavailableError | StorageError)
        self._pauses.pop(version, None)
        return True

    def _deliver(self, label: Label) -> None:
        scan = self._store.scan(label.scan)
        if label.reference is None:
            file = self._store.label_path(label)
            label = replace(label, reference=self._backend.publish(scan, label, file))
        if label.withdrawn:
            self._workspace.set_label(label.version, reference=label.reference)
            self._backend.retract(scan, label)
        # If it was withdrawn in the meantime, that is still to be sent.
        self._workspace.rows(
            "UPDATE labels SET reference = ?, problem = NULL, pending = (withdrawn > 0) != ?"
            " WHERE version = ?",
            label.reference, label.withdrawn, label.version,
        )  # fmt: skip

    def _put_off(self, label: Label, error: Exception) -> None:
        last = self._pauses.get(label.version, (0, FIRST_PAUSE_SECONDS / 2))[1]
        pause = min(2 * last, _LAST_PAUSE_SECONDS)
        self._pauses[label.version] = time.monotonic() + pause, pause
        problem = str(error) if isinstance(error, RenalError | OSError) else repr(error)
        if problem != label.problem:
            logger.warning("Label version %d is kept, but not yet sent", label.version)
            with suppress(StorageError):  # It stays pending, and its save has not failed.
                self._workspace.set_label(label.version, problem=problem)
