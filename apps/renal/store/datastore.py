"""The logic that a folder and an archive share.

A saved label is durable in the workspace first. It reaches the folder or archive from there,
as soon as that answers.
"""

from __future__ import annotations

import json
import logging
import re
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from cachetools import TTLCache

from renal.settings import Settings
from renal.store.folder import Folder
from renal.store.records import DRAFT, FINAL, Backend, Label, Listing, Scan
from renal.store.workspace import Workspace
from renal_core.errors import ConflictError, LabelError, NotFoundError, RenalError, UnavailableError
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import Ct
from renal_core.volume import Volume

logger = logging.getLogger(__name__)

_ID = re.compile(r"[^\s./\\\x00-\x1f][^/\\\x00-\x1f]{0,150}")
_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

#: Scans being worked on stay in memory, so that clicks and saves need not read them again.
_OPEN_SCANS_BYTES = 600 << 20
_OPEN_SCANS_SECONDS = 900

_LABEL_INFO = [{"name": label.name, "idx": label.value} for label in Ct]

#: The current label of each scan and tag.
CURRENT = """labels.version = (
    SELECT version FROM labels AS other
    WHERE other.scan = labels.scan AND other.tag = labels.tag AND NOT other.withdrawn
    ORDER BY time DESC, version DESC LIMIT 1)"""

#: Whether the row of ``scans`` has a final label that a person made.
LABELLED = f"""EXISTS (
    SELECT 1 FROM labels WHERE labels.scan = scans.id AND tag = '{FINAL}' AND NOT withdrawn)"""


def open_datastore(settings: Settings) -> Datastore:
    if settings.is_archive:
        raise RenalError("--studies must be a folder")
    if not Path(settings.studies).is_dir():
        raise NotFoundError(f"the studies folder {settings.studies} does not exist")
    workspace = Workspace(settings.workspace_path)
    return Datastore(Folder(Path(settings.studies), workspace, settings.labels), workspace)


class Datastore:
    def __init__(self, backend: Backend, workspace: Workspace) -> None:
        self.backend = backend
        self.workspace = workspace
        self.problem: str | None = None
        """Why the folder or archive could not be reached at the last try."""
        self._syncing = threading.RLock()
        self._open: TTLCache[tuple[str, str], Volume] = TTLCache(
            _OPEN_SCANS_BYTES, _OPEN_SCANS_SECONDS, getsizeof=lambda scan: scan.array.nbytes
        )
        self._open_lock = threading.Lock()

    def sync(self) -> None:
        """Send what is pending, and take in what is new in the folder or archive."""
        with self._syncing:
            try:
                for row in self.workspace.rows(
                    "SELECT * FROM labels WHERE pending ORDER BY version"
                ):
                    self._publish(Label.from_row(row))
                if listing := self.backend.poll():
                    self._take_in(listing)
                self.problem = None
            except (UnavailableError, OSError) as error:
                self.problem = str(error)
        with self._open_lock:
            self._open.expire()

    def status(self) -> dict[str, Any]:
        rows = self.workspace.rows
        total, completed = rows(f"SELECT count(*), total({LABELLED}) FROM scans WHERE present")[0]
        tags = rows("SELECT tag, count(DISTINCT scan) FROM labels WHERE NOT withdrawn GROUP BY tag")
        return {
            "total": total,
            "completed": int(completed),
            "label_tags": dict(map(tuple, tags)),
            "pending": rows("SELECT count(*) FROM labels WHERE pending")[0][0],
            "problem": self.problem,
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
        if not _ID.fullmatch(scan_id):
            raise RenalError(f"{scan_id!r} cannot be an id: use up to 150 characters, no slashes")
        read_volume(file)
        with self._syncing:
            self.sync()
            if self.workspace.rows(
                "SELECT 1 FROM scans WHERE id = ? AND (present OR id IN (SELECT scan FROM labels"
                " WHERE NOT withdrawn))",
                scan_id,
            ):
                raise ConflictError(f"the id {scan_id!r} is taken; give the scan another name")
            self.backend.add_scan(scan_id, file)
            self.sync()
        self.update_scan_info(self.scan(scan_id), info)
        return self.scan(scan_id)

    def remove_scan(self, scan: Scan) -> None:
        """Its labels are withdrawn, and stay in the workspace."""
        with self._syncing:
            self.backend.remove_scan(scan)
            for tag in {label.tag for label in self.labels(scan)}:
                self.withdraw(scan, tag)
            self.sync()

    def update_scan_info(self, scan: Scan, info: dict[str, Any]) -> None:
        fields = json.dumps({k: v for k, v in info.items() if k not in ("name", "path", "id")})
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
        """A NIfTI file in our coding, on the scan's grid. It never changes."""
        if label.file:
            return self.workspace.path / "labels" / label.file
        scan = self.scan(label.scan)
        try:
            volume = self.backend.fetch_label(scan, label, self.read_scan(scan, keep=False))
        except RenalError as error:
            self._set(label, problem=str(error))
            raise
        path = self._write(volume)
        self._set(label, file=path.name, problem=None)
        return path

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
                label = Label(
                    scan.id, tag, author, max(time.time(), (latest[0][0] or 0) + 1e-3),
                    info | {"label_info": _LABEL_INFO}, None, model_version, file=path.name,
                    pending=self.backend.publishes(tag),
                )  # fmt: skip
                version = self._insert(label)
                outdated = self._drop_drafts(scan, before=version) if model_version else []
                if tag == FINAL:
                    self.workspace.rows("DELETE FROM leases WHERE scan = ?", scan.id)
        except BaseException:
            path.unlink()
            raise
        for name in outdated:
            path.with_name(name).unlink(missing_ok=True)
        if isinstance(self.backend, Folder):
            self._publish_now(scan, version)
        return self.label(scan, tag, version)

    def update_label_info(self, label: Label, info: dict[str, Any]) -> None:
        """The names of the values stay: they describe the stored file."""
        fields = json.dumps({k: v for k, v in info.items() if k != "label_info"})
        self.workspace.rows(
            "UPDATE labels SET info = json_patch(info, ?) WHERE version = ?", fields, label.version
        )

    def withdraw(self, scan: Scan, tag: str) -> None:
        """Reopen a finished scan, or retire another tag. The versions stay in the history."""
        with self._syncing:
            self.workspace.rows(
                "UPDATE labels SET withdrawn = 1, pending = 0 WHERE scan = ? AND tag = ?",
                scan.id,
                tag,
            )
            self.backend.retract(scan, tag)

    def _publish_now(self, scan: Scan, version: int) -> None:
        with self._syncing:
            for label in self.history(scan):
                if label.pending and label.version <= version:
                    self._publish(label)

    def _publish(self, label: Label) -> None:
        try:
            reference = self.backend.publish(self.scan(label.scan), label, self.label_path(label))
        except (RenalError, OSError) as error:
            if str(error) != label.problem:
                logger.warning("Label version %d is kept, but not yet sent", label.version)
                self._set(label, problem=str(error))
            if isinstance(error, UnavailableError):
                raise
        else:
            self._set(label, reference=reference, pending=False, problem=None)

    def _take_in(self, listing: Listing) -> None:
        rows = self.workspace.rows
        with self.workspace.transaction():
            known = {
                r[0]: tuple(r)[1:]
                for r in rows("SELECT id, name, fingerprint FROM scans WHERE present")
            }
            for scan in listing.scans:
                if known.pop(scan.id, None) != (scan.name, scan.fingerprint):
                    rows(
                        "INSERT INTO scans VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1) ON CONFLICT (id) DO"
                        " UPDATE SET name = ?2, modality = ?3, fingerprint = ?4, present = 1,"
                        " info = json_patch(?5, info)",
                        scan.id, scan.name, scan.modality, scan.fingerprint,
                        json.dumps(scan.info), time.time(),
                    )  # fmt: skip
            for gone in known:
                rows("UPDATE scans SET present = 0 WHERE id = ?", gone)
            seen = {tuple(row) for row in rows("SELECT scan, reference FROM labels")}
            for label in listing.labels:
                if (label.scan, label.reference) not in seen:
                    self._insert(label)

    def _insert(self, label: Label) -> int:
        tag = DRAFT if label.model_version and label.tag == FINAL else label.tag
        return int(
            self.workspace.rows(
                "INSERT INTO labels (scan, tag, author, time, model_version, file, reference,"
                " pending, info) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING version",
                label.scan, tag, label.author, label.time, label.model_version, label.file,
                label.reference, label.pending, json.dumps(label.info),
            )[0][0]
        )  # fmt: skip

    def _drop_drafts(self, scan: Scan, *, before: int) -> list[str]:
        """Forget drafts of ours that a new one replaces, and return their files' names."""
        rows = self.workspace.rows(
            "DELETE FROM labels WHERE scan = ? AND version < ? AND model_version IS NOT NULL AND"
            " file IS NOT NULL AND tag = (SELECT tag FROM labels WHERE version = ?) RETURNING file",
            scan.id, before, before,
        )  # fmt: skip
        return [row[0] for row in rows]

    def _write(self, volume: Volume) -> Path:
        path = self.workspace.folder("labels") / f"{uuid.uuid4().hex}.nii.gz"
        write_volume(volume, path, durable=True)
        return path

    def _set(self, label: Label, **columns: Any) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.workspace.rows(
            f"UPDATE labels SET {assignments} WHERE version = ?", *columns.values(), label.version
        )
