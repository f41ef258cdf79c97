"""Finding scans in the workspace's tables, telling their modality, and reading them."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from renal.scans import Scale, likely_modality, scaled, taken_as
from renal.settings import Settings
from renal.store.catalog import Catalog
from renal.store.open_scans import OpenScans
from renal.store.records import LABELLED, WHOLE_SLIDE, Backend, Scan
from renal.store.workspace import StorageError, Workspace
from renal_core.errors import NotFoundError, RenalError
from renal_core.files import name_for
from renal_core.formats.volumes import is_slide, read_volume, split_name
from renal_core.labels import FLAT, label_info_of
from renal_core.own_models import any_model
from renal_core.volume import Volume

_UNREADABLE = "unreadable"
#: Fields of a scan's info that we or Slicer rely on, so that no client may set them.
_OWN_FIELDS = ("id", "name", "path", "strategy", "ts", WHOLE_SLIDE, _UNREADABLE)
_ONLY = {None: "1", True: LABELLED, False: f"NOT {LABELLED}"}


class ScanStore:
    def __init__(self, backend: Backend, workspace: Workspace, settings: Settings) -> None:
        self.backend = backend
        self.workspace = workspace
        self.scale = Scale(settings.um_per_px, settings.mm_per_px)
        self._preferred = any_model(settings.model) if settings.model else None
        self._open = OpenScans()
        workspace.rows(
            f"UPDATE scans SET modality = NULL, info = json_remove(info, '$.{_UNREADABLE}')"
            f" WHERE json_extract(info, '$.{_UNREADABLE}')"
        )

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
            return self.workspace.path / "cases" / f"{name_for(scan.id)}.nii.gz"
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
            except StorageError:
                raise
            except RenalError, OSError:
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
        image = self._open.get(scan)
        if image is None:
            image = read_volume(self.scan_path(scan))
            modality = self._known(scan) or self._note(
                scan, likely_modality(image, self._preferred)
            )
            image = taken_as(image, modality)
            # What was read to find its modality is usually wanted again at once.
            if not scan.modality:
                self._open.keep_once(scan, image)
        if keep:
            self._open.keep(scan, image)
        return scaled(image, self.scale_of(scan))

    def scale_of(self, scan: Scan) -> Scale:
        """For a picture that states none: that in its info, or else the settings'."""
        with suppress(RenalError):
            return replace(self.scale, **scale_in(scan.info))
        return self.scale

    def update_scan_info(self, scan: Scan, info: dict[str, Any]) -> None:
        scale_in(info)
        self._patch_info(scan, {k: v for k, v in info.items() if k not in _OWN_FIELDS})
        if info.keys() & vars(self.scale).keys():
            self.workspace.rows("DELETE FROM scores WHERE scan = ?", scan.id)

    def _patch_info(self, scan: Scan, fields: dict[str, Any]) -> None:
        self.workspace.rows(
            "UPDATE scans SET info = json_patch(info, ?) WHERE id = ?", json.dumps(fields), scan.id
        )

    def _known(self, scan: Scan) -> str | None:
        """Another request may have found the modality since ``scan`` was looked up."""
        if scan.modality:
            return scan.modality
        query = "SELECT max(modality) FROM scans WHERE id = ? AND fingerprint = ?"
        return self.workspace.rows(query, scan.id, scan.fingerprint)[0][0] or None

    def _note(self, scan: Scan, modality: str) -> str:
        with self.workspace.transaction():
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


def scale_in(info: dict[str, Any]) -> dict[str, float]:
    """The fields of a ``Scale`` that a scan's info sets. ``RenalError`` if one is not valid."""
    fields = {name: info[name] for name in vars(Scale()) if info.get(name) is not None}
    Scale(**fields)
    return fields
