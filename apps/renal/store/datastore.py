"""The logic that a folder and an archive share.

A saved label is durable in the workspace first. It reaches the folder or archive from there,
as soon as that answers.
"""

from __future__ import annotations

import json
import re
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from cachetools import TTLCache
from filelock import FileLock

from renal.settings import Settings
from renal.store.backends import open_backend
from renal.store.intake import insert_label, take_in
from renal.store.outbox import Outbox
from renal.store.records import FINAL, LABEL_INFO, TICK_SECONDS, Backend, Label, Listing, Scan
from renal.store.workspace import Workspace
from renal_core.errors import (
    ConflictError,
    GeometryError,
    LabelError,
    NotFoundError,
    RenalError,
    UnavailableError,
)
from renal_core.files import replacing
from renal_core.formats.label_files import onto_grid
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.volume import Volume

_ID = re.compile(r"[^\s./\\\x00-\x1f][^/\\\x00-\x1f]*")
_MAX_ID_BYTES = 150
#: Fields of a scan's info that Slicer relies on, so that no client may set them.
_OWN_FIELDS = ("id", "name", "path", "strategy", "ts")
_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

#: Scans being worked on stay in memory, so that clicks and saves need not read them again.
_OPEN_SCANS_BYTES = 600 << 20
_OPEN_SCANS_SECONDS = 900

#: The current label of each scan and tag.
CURRENT = """labels.version = (
    SELECT version FROM labels AS other
    WHERE other.scan = labels.scan AND other.tag = labels.tag AND NOT other.withdrawn
    ORDER BY time DESC, version DESC LIMIT 1)"""

#: Whether the row of ``scans`` has a final label that a person made.
LABELLED = f"""EXISTS (
    SELECT 1 FROM labels WHERE labels.scan = scans.id AND tag = '{FINAL}' AND NOT withdrawn)"""


def open_datastore(settings: Settings) -> Datastore:
    if not settings.is_archive and not Path(settings.studies).is_dir():
        raise NotFoundError(f"the studies folder {settings.studies} does not exist")
    workspace = Workspace(settings.workspace_path)
    return Datastore(open_backend(settings, workspace), workspace)


class Datastore:
    def __init__(self, backend: Backend, workspace: Workspace) -> None:
        self.backend = backend
        self.workspace = workspace
        self.problem: str | None = None
        """Why the folder or archive could not be reached at the last try."""
        self._outbox = Outbox(self)
        self._polling = threading.RLock()
        self._polling_among_processes = FileLock(workspace.path / "poll.lock")
        self._listing: Listing | None = None
        self._open: TTLCache[tuple[str, str], Volume] = TTLCache(
            _OPEN_SCANS_BYTES, _OPEN_SCANS_SECONDS, getsizeof=lambda scan: scan.array.nbytes
        )
        self._open_lock = threading.Lock()

    def sync(self) -> None:
        """Take in what is new in the folder or archive, and send what is pending."""
        self._poll()
        if self.problem is None:
            self._outbox.send()
        with self._open_lock:
            self._open.expire()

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

    def scans(self, *, labelled: bool | None = None) -> list[Scan]:
        only = {None: "1", True: LABELLED, False: f"NOT {LABELLED}"}[labelled]
        rows = self.workspace.rows(f"SELECT * FROM scans WHERE present AND {only} ORDER BY id")
        return [Scan.from_row(row) for row in rows]

    def scan(self, scan_id: str) -> Scan:
        rows = self.workspace.rows("SELECT * FROM scans WHERE id = ? AND present", scan_id)
        if not rows:
            raise NotFoundError(f"there is no scan with the id {scan_id!r}")
        return Scan.from_row(rows[0])

    def read_scan(self, scan: Scan, *, keep: bool = True) -> Volume:
        """With ``keep``, it stays in memory for a while. Do not write to it."""
        key = scan.id, scan.fingerprint
        with self._open_lock:
            image = self._open.get(key)
        if image is None:
            stored = read_volume(self.backend.scan_path(scan))
            image = Volume(stored.array, stored.affine, scan.modality or stored.modality)
        if keep and image.array.nbytes <= _OPEN_SCANS_BYTES:
            with self._open_lock:
                self._open[key] = image
        return image

    def add_scan(self, scan_id: str, file: Path, info: dict[str, Any]) -> Scan:
        if not _ID.fullmatch(scan_id) or len(scan_id.encode()) > _MAX_ID_BYTES:
            raise RenalError(f"{scan_id!r} cannot be an id: use up to 150 bytes, and no slashes")
        read_volume(file)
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
        self.update_scan_info(self.scan(scan_id), info)
        return self.scan(scan_id)

    def remove_scan(self, scan: Scan) -> None:
        """Its labels are withdrawn, and stay in the workspace."""
        with self._polling:
            self.backend.remove_scan(scan)
            for tag in {label.tag for label in self.labels(scan)}:
                self.withdraw(scan, tag)
            self._poll()

    def update_scan_info(self, scan: Scan, info: dict[str, Any]) -> None:
        fields = json.dumps({k: v for k, v in info.items() if k not in _OWN_FIELDS})
        self.workspace.rows(
            "UPDATE scans SET info = json_patch(info, ?) WHERE id = ?", fields, scan.id
        )

    def labels(self, scan: Scan | None = None, *, tag: str | None = None) -> list[Label]:
        """The current label of each scan and tag."""
        rows = self.workspace.rows(
            f"SELECT labels.* FROM labels JOIN scans ON scans.id = scan WHERE present"
            f" AND {'scan = ?' if scan else '? IS NULL'} AND tag = coalesce(?, tag) AND {CURRENT}"
            " ORDER BY scan, tag",
            scan and scan.id,
            tag,
        )
        return [Label.from_row(row) for row in rows]

    def label(self, scan: Scan, tag: str, version: int | None = None) -> Label:
        if version is not None:
            found = [label for label in self.history(scan) if label.version == version]
        else:
            found = self.labels(scan, tag=tag)
        if not found:
            raise NotFoundError(f"the scan {scan.id!r} has no label {version or tag!r}")
        return found[0]

    def history(self, scan: Scan) -> list[Label]:
        """Every version, by every reader, oldest first."""
        rows = self.workspace.rows(
            "SELECT * FROM labels WHERE scan = ? ORDER BY time, version", scan.id
        )
        return [Label.from_row(row) for row in rows]

    def label_path(self, label: Label) -> Path:
        """A NIfTI file in our coding, on the scan's grid. A file never changes."""
        scan = self.scan(label.scan)
        if label.file and label.fingerprint == scan.fingerprint:
            return self.workspace.path / "labels" / label.file
        try:
            path = self._fitted(label, scan)
        except RenalError as error:
            self.workspace.set_label(label.version, problem=str(error))
            raise
        self.workspace.set_label(
            label.version, file=path.name, fingerprint=scan.fingerprint, problem=None
        )
        return path

    def segmentation_file(
        self, scan: Scan, label_volume: Volume, model_version: str, path: Path
    ) -> None:
        """Write a model's label as a DICOM SEG. ``RenalError`` if the scan is not DICOM."""
        origin = self.backend.origin(scan)
        from renal_core.formats.provenance import Provenance
        from renal_core.formats.seg_writer import segmentation

        made = Provenance(scan.id, "model", time.time(), model_version)
        with replacing(path) as partial:
            segmentation(label_volume, origin, made)[0].save_as(partial)

    def read_label(self, label: Label) -> Volume:
        return read_volume(self.label_path(label))

    def save_label(
        self,
        scan: Scan,
        volume: Volume,
        *,
        tag: str,
        author: str,
        info: dict[str, Any],
        model_version: str | None = None,
    ) -> Label:
        """Add a version, which must be in our coding and on the scan's grid. Durable on return."""
        if not _TAG.fullmatch(tag):
            raise RenalError(f"{tag!r} cannot be a tag: use up to 64 letters, digits, _ and -")
        if model_version and tag == FINAL:
            raise LabelError("a model's draft cannot be saved as final; a person must submit it")
        path = self._write(volume)
        try:
            with self.workspace.transaction():
                # It must come last even if a clock, here or in the archive, is wrong.
                latest = self.workspace.rows("SELECT max(time) FROM labels WHERE scan = ?", scan.id)
                when = max(time.time(), (latest[0][0] or 0) + TICK_SECONDS)
                label = Label(
                    scan.id, tag, author, when, info | {"label_info": LABEL_INFO},
                    model_version=model_version, file=path.name, fingerprint=scan.fingerprint,
                    pending=self.backend.publishes(tag),
                )  # fmt: skip
                label = insert_label(self.workspace, label)
                outdated = self._drop_drafts(label) if model_version else []
                if tag == FINAL:
                    self.workspace.rows("DELETE FROM leases WHERE scan = ?", scan.id)
        except BaseException:
            path.unlink()
            raise
        for name in outdated:
            path.with_name(name).unlink(missing_ok=True)
        self._send_if_quick(scan)
        return next((x for x in self.history(scan) if x.version == label.version), label)

    def update_label_info(self, label: Label, info: dict[str, Any]) -> None:
        """The names of the values stay: they describe the stored file."""
        fields = json.dumps(
            {k: v for k, v in info.items() if k not in ("label_info", "source_names")}
        )
        self.workspace.rows(
            "UPDATE labels SET info = json_patch(info, ?) WHERE version = ?", fields, label.version
        )

    def withdraw(self, scan: Scan, tag: str) -> None:
        """Reopen a finished scan, or retire another tag. The versions stay in the history."""
        self.workspace.rows(
            "UPDATE labels SET withdrawn = 1, pending = ? WHERE scan = ? AND tag = ?"
            " AND withdrawn != 1",
            self.backend.publishes(tag), scan.id, tag,
        )  # fmt: skip
        self._send_if_quick(scan)

    def _send_if_quick(self, scan: Scan) -> None:
        if not self.backend.remote:
            self._outbox.send(scan.id)

    def _poll(self) -> None:
        with self._polling, self._polling_among_processes:
            try:
                # It is held until it has been taken in, since the backend gives it only once.
                self._listing = self.backend.poll() or self._listing
            except (UnavailableError, NotFoundError, OSError) as error:
                self.problem = str(error)
                return
            if self._listing:
                take_in(self.workspace, self._listing)
            if self.problem:
                self._outbox.hurry()
            self._listing = self.problem = None

    def _fitted(self, label: Label, scan: Scan) -> Path:
        """Fetch a found label, or fit a stored one to a scan that has changed since."""
        image = self.read_scan(scan, keep=False)
        if not label.file:
            return self._write(self.backend.fetch_label(scan, label, image))
        path = self.workspace.path / "labels" / label.file
        stored = read_volume(path)
        try:
            return path if stored.same_grid(image) else self._write(onto_grid(stored, image))
        except GeometryError as error:
            raise GeometryError(
                f"the scan has changed, and {error}; it is kept as {path}"
            ) from error

    def _drop_drafts(self, new: Label) -> list[str]:
        """Forget drafts of ours that a new one replaces, and return their files' names."""
        rows = self.workspace.rows(
            "DELETE FROM labels WHERE scan = ? AND tag = ? AND version < ? AND NOT found"
            " AND model_version IS NOT NULL RETURNING file",
            new.scan, new.tag, new.version,
        )  # fmt: skip
        return [row[0] for row in rows]

    def _write(self, volume: Volume) -> Path:
        path = self.workspace.folder("labels") / f"{uuid.uuid4().hex}.nii.gz"
        write_volume(volume, path, durable=True)
        return path
