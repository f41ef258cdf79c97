"""A folder or an archive, kept in step with the workspace.

A saved label is durable in the workspace first. It reaches the folder or archive from there,
as soon as that answers.
"""

import hashlib
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from renal.settings import Settings
from renal.store.backends import open_backend
from renal.store.intake import put_scan, take_in
from renal.store.label_store import LabelStore
from renal.store.records import CURRENT, KEPT, LABELLED, Backend, Listing, Scan
from renal.store.scan_store import scale_in
from renal.store.workspace import StorageError, Workspace
from renal_core.errors import ConflictError, NotFoundError, RenalError, UnavailableError
from renal_core.formats.volumes import is_slide, read_volume, write_volume
from renal_core.volume import Volume
from renal_infers.modality import check_is_scan

__all__ = ["CURRENT", "LABELLED", "Datastore", "open_datastore"]

_ID = re.compile(r"[^\s./\\\x00-\x1f][^/\\\x00-\x1f]*")
_MAX_ID_BYTES = 150


def open_datastore(settings: Settings) -> Datastore:
    if not settings.is_archive and not Path(settings.studies).is_dir():
        raise NotFoundError(f"the studies folder {settings.studies} does not exist")
    workspace = Workspace(settings.workspace_path)
    return Datastore(open_backend(settings, workspace), workspace, settings)


class Datastore(LabelStore):
    def __init__(self, backend: Backend, workspace: Workspace, settings: Settings) -> None:
        super().__init__(backend, workspace, settings)
        self.problem: str | None = None
        """Why the folder or archive could not be reached, or taken in, at the last try."""
        self._polling = threading.RLock()
        self._polling_among_processes = FileLock(workspace.path / "poll.lock")
        self._listing: Listing | None = None

    def sync(self) -> None:
        """Take in what is new in the folder or archive, and send what is pending."""
        self._poll()
        if self.problem is None:
            self._outbox.send()
        self._open.expire()
        with suppress(StorageError):  # The next time will do.
            self._delete_replaced_drafts()

    def sweep(self) -> None:
        """Remove what a killed server left behind. Only a starting server may call this."""
        self.workspace.sweep()
        self.backend.sweep()

    def status(self) -> dict[str, Any]:
        rows = self.workspace.rows
        total, completed = rows(f"SELECT count(*), total({LABELLED}) FROM scans WHERE present")[0]
        tags = rows("SELECT tag, count(DISTINCT scan) FROM labels WHERE NOT withdrawn GROUP BY tag")
        unsent = rows("SELECT problem FROM labels WHERE pending AND problem IS NOT NULL LIMIT 1")
        return {
            "total": total,
            "completed": int(completed),
            "label_tags": dict(map(tuple, tags)),
            "pending": rows("SELECT count(*) FROM labels WHERE pending")[0][0],
            "problem": self.problem or next((f"not yet sent: {x}" for (x,) in unsent), None),
        }

    def add_scan(self, scan_id: str, file: Path, info: dict[str, Any]) -> Scan:
        _check_id(scan_id)
        scale_in(info)
        _check_readable(file)
        with self._polling:
            self._poll()
            if self.workspace.rows(
                "SELECT 1 FROM scans WHERE id = ? AND (present OR id IN (SELECT scan FROM labels"
                " WHERE NOT withdrawn))",
                scan_id,
            ):
                raise ConflictError(f"the id {scan_id!r} is taken; give the scan another name")
            self.backend.add_scan(scan_id, file)
            self._poll()
            if self.problem:
                raise UnavailableError(f"the scan is stored, but not yet listed: {self.problem}")
        self.update_scan_info(self.scan(scan_id), info)
        return self.scan(scan_id)

    def add_case(self, scan_id: str, volume: Volume, info: dict[str, Any]) -> Scan:
        """Keep a region of a slide, or a frame, in the workspace. It replaces one of its id."""
        _check_id(scan_id)
        digest = hashlib.sha256(volume.array.tobytes() + volume.affine.tobytes()).hexdigest()
        scan = Scan(scan_id, f"{scan_id}.nii.gz", volume.modality, KEPT + digest[:24], {})
        with self._polling:
            taken = self.workspace.rows("SELECT * FROM scans WHERE id = ?", scan_id)
            if taken and not Scan.from_row(taken[0]).is_kept:
                raise ConflictError(f"the id {scan_id!r} is taken; give the scan another name")
            write_volume(volume, self.scan_path(scan), durable=True)
            put_scan(self.workspace, scan)
        self.update_scan_info(scan, info)
        return self.scan(scan_id)

    def remove_scan(self, scan: Scan) -> None:
        """Its labels are withdrawn, and stay in the workspace."""
        with self._polling:
            if scan.is_kept:
                self.scan_path(scan).unlink(missing_ok=True)
            else:
                self.backend.remove_scan(scan)
            for tag in {label.tag for label in self.labels(scan)}:
                self.withdraw(scan, tag)
            if scan.is_kept:
                self.workspace.rows("UPDATE scans SET present = 0 WHERE id = ?", scan.id)
            self._poll()

    def _poll(self) -> None:
        try:
            with self._polling, self._polling_among_processes:
                # It is held until it has been taken in, since the backend gives it only once.
                self._listing = self.backend.poll() or self._listing
                if self._listing:
                    take_in(self.workspace, self._listing)
                if self.problem:
                    self._outbox.hurry()
                self._listing = self.problem = None
        except (UnavailableError, NotFoundError, OSError) as error:
            self.problem = str(error)


def _check_id(scan_id: str) -> None:
    if not _ID.fullmatch(scan_id) or len(scan_id.encode()) > _MAX_ID_BYTES:
        raise RenalError(f"{scan_id!r} cannot be an id: use up to 150 bytes, and no slashes")


def _check_readable(file: Path) -> None:
    if is_slide(file):
        from renal_core.formats.slide import Slide

        # Its scale may come from the settings, and is not what is checked here.
        with Slide(file, um_per_px=1.0):
            return
    check_is_scan(read_volume(file))
