"""The logic that a folder and an archive share.

A saved label is durable in the workspace first. It reaches the folder or archive from there,
as soon as that answers.
"""

from __future__ import annotations

import hashlib
import json
import re
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cachetools import TTLCache
from filelock import FileLock

from renal.scans import Scale, likely_modality, scaled, taken_as
from renal.settings import Settings
from renal.store.backends import open_backend
from renal.store.catalog import Catalog
from renal.store.intake import insert_label, put_scan, take_in
from renal.store.outbox import Outbox
from renal.store.records import (
    FINAL,
    KEPT,
    TICK_SECONDS,
    WHOLE_SLIDE,
    Backend,
    Label,
    Listing,
    Scan,
)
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
from renal_core.formats.volumes import is_slide, read_volume, split_name, write_volume
from renal_core.labels import FLAT, label_info_of, labelled_as
from renal_core.models import model_named
from renal_core.volume import Volume

_ID = re.compile(r"[^\s./\\\x00-\x1f][^/\\\x00-\x1f]*")
_MAX_ID_BYTES = 150
_UNREADABLE = "unreadable"
#: Fields of a scan's info that we or Slicer rely on, so that no client may set them.
_OWN_FIELDS = ("id", "name", "path", "strategy", "ts", WHOLE_SLIDE, _UNREADABLE)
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
_ONLY = {None: "1", True: LABELLED, False: f"NOT {LABELLED}"}


def open_datastore(settings: Settings) -> Datastore:
    if not settings.is_archive and not Path(settings.studies).is_dir():
        raise NotFoundError(f"the studies folder {settings.studies} does not exist")
    workspace = Workspace(settings.workspace_path)
    return Datastore(open_backend(settings, workspace), workspace, settings)


class Datastore:
    def __init__(self, backend: Backend, workspace: Workspace, settings: Settings) -> None:
        self.backend = backend
        self.workspace = workspace
        self.scale = Scale(settings.um_per_px, settings.mm_per_px)
        self._preferred = model_named(settings.model) if settings.model else None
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
        self._last: tuple[tuple[str, str], Volume] | None = None
        workspace.rows(
            f"UPDATE scans SET modality = NULL, info = json_remove(info, '$.{_UNREADABLE}')"
            f" WHERE json_extract(info, '$.{_UNREADABLE}')"
        )

    def sync(self) -> None:
        """Take in what is new in the folder or archive, and send what is pending."""
        self._poll()
        if self.problem is None:
            self._outbox.send()
        with self._open_lock:
            self._open.expire()
        self._last = None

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

    def scans(self, *, labelled: bool | None = None, modality: str | None = None) -> list[Scan]:
        """An empty ``modality`` asks for the files that have not been read yet."""
        rows = self.workspace.rows(
            f"SELECT * FROM scans WHERE present AND {_ONLY[labelled]}"
            " AND (?1 IS NULL OR coalesce(modality, '') = ?1) ORDER BY id",
            modality,
        )
        return [Scan.from_row(row) for row in rows]

    def scan(self, scan_id: str) -> Scan:
        rows = self.workspace.rows("SELECT * FROM scans WHERE id = ? AND present", scan_id)
        if not rows:
            raise NotFoundError(f"there is no scan with the id {scan_id!r}")
        return Scan.from_row(rows[0])

    def scan_path(self, scan: Scan) -> Path:
        """A local file that holds the scan."""
        if scan.is_kept:
            name = hashlib.sha256(scan.id.encode()).hexdigest()[:24]
            return self.workspace.path / "cases" / f"{name}.nii.gz"
        return self.backend.scan_path(scan)

    def is_slide(self, scan: Scan) -> bool:
        """Whether it is a whole slide, which ``read_scan`` refuses."""
        if scan.modality:
            return bool(scan.info.get(WHOLE_SLIDE))
        return is_slide(self.scan_path(scan))

    def modality(self, scan: Scan) -> str:
        """A file that does not state it is read, once."""
        if known := self._known(scan):
            return known
        if self.is_slide(scan):
            self._patch_info(scan, {WHOLE_SLIDE: True})
            return self._note(scan, "SM")
        found = self.read_scan(scan, keep=False).modality or "CT"
        return self._known(scan) or self._note(scan, found)

    def modalities(self) -> dict[str | None, int]:
        """How many scans each has, the commonest first. None counts those not yet read."""
        query = "SELECT modality, count(*) FROM scans WHERE present GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(map(tuple, self.workspace.rows(query)))

    def identify_next(self, *, labelled: bool | None = None) -> bool:
        """Find the modality of one more scan. False if none was left."""
        query = f"SELECT * FROM scans WHERE present AND modality IS NULL AND {_ONLY[labelled]}"
        for scan in map(Scan.from_row, self.workspace.rows(query + " LIMIT 1")):
            try:
                self.modality(scan)
            except (RenalError, OSError):
                # Until the next start it goes by its suffix, so a model lists it with the cause.
                self._note(scan, "CT" if split_name(scan.name)[1] else "US")
                self._patch_info(scan, {_UNREADABLE: True})
            return True
        return False

    def adopt_settings(self) -> None:
        """Forget what was worked out under another ``model`` or scale than the present."""
        catalog = Catalog(self.workspace, "settings")
        now = vars(self.scale) | {"model": self._preferred and self._preferred.name}
        before = dict.fromkeys(now) | catalog.get("folder")
        if before == now:
            return
        rows = self.workspace.rows
        rows(f"DELETE FROM scores WHERE scan IN (SELECT id FROM scans WHERE modality IN {FLAT})")
        if before["model"] != now["model"]:
            is_file = "json_extract(info, '$.SeriesInstanceUID') IS NULL"
            rows(f"UPDATE scans SET modality = NULL WHERE {is_file}")
        catalog.update({"folder": now})

    def read_scan(self, scan: Scan, *, keep: bool = True) -> Volume:
        """With ``keep``, it stays in memory for a while. Do not write to it."""
        key = scan.id, scan.fingerprint
        with self._open_lock:
            image = self._open.get(key)
        if image is None and (last := self._last) and last[0] == key:
            image, self._last = last[1], None
        if image is None:
            image = read_volume(self.scan_path(scan))
            modality = self._known(scan) or self._note(
                scan, likely_modality(image, self._preferred)
            )
            image = taken_as(image, modality)
            # What was read to find its modality is usually wanted again at once.
            self._last = (key, image) if not scan.modality else None
        if keep and image.array.nbytes <= _OPEN_SCANS_BYTES:
            with self._open_lock:
                self._open[key] = image
        return scaled(image, self.scale_of(scan))

    def scale_of(self, scan: Scan) -> Scale:
        """For a picture that states none: that in its info, or else the settings'."""
        with suppress(RenalError):
            return replace(self.scale, **_scale_in(scan.info))
        return self.scale

    def add_scan(self, scan_id: str, file: Path, info: dict[str, Any]) -> Scan:
        _check_id(scan_id)
        _scale_in(info)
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

    def update_scan_info(self, scan: Scan, info: dict[str, Any]) -> None:
        _scale_in(info)
        self._patch_info(scan, {k: v for k, v in info.items() if k not in _OWN_FIELDS})
        if info.keys() & vars(self.scale).keys():
            self.workspace.rows("DELETE FROM scores WHERE scan = ?", scan.id)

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
        if label.file and label.file == label.info.get("annotations"):
            raise LabelError("a whole slide's label is a file of outlines; see its page, /slides")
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
        """Its modality names its scheme. A file that states none is from the days of CT alone."""
        volume = read_volume(self.label_path(label))
        volume = replace(volume, modality=labelled_as(volume.modality))
        if volume.modality in FLAT:
            return onto_grid(volume, self.read_scan(self.scan(label.scan), keep=False))
        return volume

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
        """Add a version, which must be in our coding and on the scan's grid. Durable on return.

        It is in the scan's scheme, unless it states another.
        """
        if model_version and tag == FINAL:
            raise LabelError("a model's draft cannot be saved as final; a person must submit it")
        volume = replace(volume, modality=labelled_as(volume.modality or self.modality(scan)))
        path, info = self._write(volume), info | {"label_info": label_info_of(volume.modality)}
        return self.add_version(
            scan, path, tag=tag, author=author, info=info, model_version=model_version
        )

    def add_version(
        self,
        scan: Scan,
        path: Path,
        *,
        tag: str,
        author: str,
        info: dict[str, Any],
        model_version: str | None = None,
    ) -> Label:
        """Record a durable file under ``labels`` as a version. It is deleted if that fails."""
        try:
            if not _TAG.fullmatch(tag):
                raise RenalError(f"{tag!r} cannot be a tag: use up to 64 letters, digits, _ and -")
            with self.workspace.transaction():
                # It must come last even if a clock, here or in the archive, is wrong.
                latest = self.workspace.rows("SELECT max(time) FROM labels WHERE scan = ?", scan.id)
                when = max(time.time(), (latest[0][0] or 0) + TICK_SECONDS)
                label = Label(
                    scan.id, tag, author, when, info,
                    model_version=model_version, file=path.name, fingerprint=scan.fingerprint,
                    pending=self._publishes(scan, tag),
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
            self._publishes(scan, tag), scan.id, tag,
        )  # fmt: skip
        self._send_if_quick(scan)

    def _patch_info(self, scan: Scan, fields: dict[str, Any]) -> None:
        self.workspace.rows(
            "UPDATE scans SET info = json_patch(info, ?) WHERE id = ?", json.dumps(fields), scan.id
        )

    def _publishes(self, scan: Scan, tag: str) -> bool:
        return not (scan.is_kept or self.is_slide(scan)) and self.backend.publishes(scan, tag)

    def _known(self, scan: Scan) -> str | None:
        """Another request may have found the modality since ``scan`` was looked up."""
        if scan.modality:
            return scan.modality
        query = "SELECT max(modality) FROM scans WHERE id = ? AND fingerprint = ?"
        return self.workspace.rows(query, scan.id, scan.fingerprint)[0][0] or None

    def _note(self, scan: Scan, modality: str) -> str:
        self.workspace.rows(
            "UPDATE scans SET modality = ? WHERE id = ? AND fingerprint = ?",
            modality, scan.id, scan.fingerprint,
        )  # fmt: skip
        self.workspace.rows(
            "UPDATE labels SET info = json_set(info, '$.label_info', json(?))"
            " WHERE scan = ? AND file IS NULL",
            json.dumps(label_info_of(modality)), scan.id,
        )  # fmt: skip
        return modality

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


def _check_id(scan_id: str) -> None:
    if not _ID.fullmatch(scan_id) or len(scan_id.encode()) > _MAX_ID_BYTES:
        raise RenalError(f"{scan_id!r} cannot be an id: use up to 150 bytes, and no slashes")


def _scale_in(info: dict[str, Any]) -> dict[str, float]:
    """The fields of a ``Scale`` that a scan's info sets. ``RenalError`` if one is not valid."""
    fields = {name: info[name] for name in vars(Scale()) if info.get(name) is not None}
    Scale(**fields)
    return fields


def _check_readable(file: Path) -> None:
    if is_slide(file):
        from renal_core.formats.slide import Slide

        # Its scale may come from the settings, and is not what is checked here.
        with Slide(file, um_per_px=1.0):
            return
    read_volume(file)
