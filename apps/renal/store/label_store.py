"""The versions of each scan's labels: saving, listing, reading and withdrawing them."""

import json
import re
import time
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from renal.settings import Settings
from renal.store.catalog import Catalog
from renal.store.intake import insert_label
from renal.store.outbox import Outbox
from renal.store.records import CURRENT, FINAL, TICK_SECONDS, Backend, Label, Scan
from renal.store.scan_store import ScanStore
from renal.store.workspace import Workspace
from renal_core.errors import GeometryError, LabelError, NotFoundError, RenalError
from renal_core.files import replacing
from renal_core.formats.label_files import onto_grid
from renal_core.formats.volumes import read_volume, write_volume
from renal_core.labels import FLAT, label_info_of, labelled_as
from renal_core.volume import Volume

_TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

#: A replaced draft's file stays this long, for the requests that have already looked it up.
REPLACED_DRAFT_SECONDS = 600.0


class LabelStore(ScanStore):
    def __init__(self, backend: Backend, workspace: Workspace, settings: Settings) -> None:
        super().__init__(backend, workspace, settings)
        self._outbox = Outbox(self)
        self._replaced_drafts = Catalog(workspace, "replaced_drafts")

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
        self, scan: Scan, label_volume: Volume, model: str, model_version: str, path: Path
    ) -> None:
        """Write a model's label as a DICOM SEG. ``RenalError`` if the scan is not DICOM."""
        origin = self.backend.origin(scan)
        from renal_core.formats.provenance import Provenance
        from renal_core.formats.seg_writer import segmentation

        made = Provenance(scan.id, model, time.time(), model_version)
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
                if model_version:
                    self._drop_drafts(label)
                if tag == FINAL:
                    self.workspace.rows("DELETE FROM leases WHERE scan = ?", scan.id)
        except BaseException:
            path.unlink()
            raise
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

    def _publishes(self, scan: Scan, tag: str) -> bool:
        return not (scan.is_kept or self.is_slide(scan)) and self.backend.publishes(scan, tag)

    def _send_if_quick(self, scan: Scan) -> None:
        if not self.backend.remote:
            self._outbox.send(scan.id)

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

    def _drop_drafts(self, new: Label) -> None:
        """Forget drafts of ours that a new one replaces."""
        rows = self.workspace.rows(
            "DELETE FROM labels WHERE scan = ? AND tag = ? AND version < ? AND NOT found"
            " AND model_version IS NOT NULL RETURNING file",
            new.scan, new.tag, new.version,
        )  # fmt: skip
        self._replaced_drafts.update({file: {"time": time.time()} for (file,) in rows})

    def _delete_replaced_drafts(self) -> None:
        before, replaced = time.time() - REPLACED_DRAFT_SECONDS, self._replaced_drafts.everything()
        files = [file for file, facts in replaced.items() if facts["time"] <= before]
        for file in files:
            (self.workspace.path / "labels" / file).unlink(missing_ok=True)
        self._replaced_drafts.update(dict.fromkeys(files))

    def _write(self, volume: Volume) -> Path:
        path = self.workspace.folder("labels") / f"{uuid.uuid4().hex}.nii.gz"
        write_volume(volume, path, durable=True)
        return path
