"""DICOM series in the subfolders of a study folder. Headers are read again only after a change."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from renal.store.catalog import Catalog, Facts
from renal.store.records import Scan
from renal.store.workspace import Workspace
from renal_core.errors import NotFoundError
from renal_core.formats.volumes import Source, find_sources

if TYPE_CHECKING:
    from renal_core.formats.dicom_series import DicomScan


class DicomSubfolders:
    """Their scans have the names that ``renal segment`` gives them."""

    def __init__(self, path: Path, workspace: Workspace) -> None:
        self._path = path
        self._catalog = Catalog(workspace, "subfolder")
        self._known: dict[str, Facts] = {}

    def scans(self, subfolders: list[str]) -> list[Scan]:
        known = self._known or self._catalog.everything()
        for name in subfolders:
            if name not in known or _changed(self._path, known[name]["stamps"]):
                known[name] = self._examine(name)
                self._catalog.update({name: known[name]})
        self._catalog.update(dict.fromkeys(known.keys() - subfolders))
        self._known = {name: known[name] for name in subfolders}
        return [
            Scan(key, f"{key}.nii.gz", x["info"]["Modality"], x["fingerprint"], x["info"])
            for facts in self._known.values()
            for key, x in facts["scans"].items()
        ]

    def files_of(self, scan: Scan, _scratch: Path) -> DicomScan:
        from renal_core.formats.dicom_series import find_scans

        for facts in (self._known or self._catalog.everything()).values():
            if entry := facts["scans"].get(scan.id):
                found, damaged = find_scans(self._path / name for name in entry["files"])
                if damaged:
                    raise damaged[0]
                for candidate in found:
                    if _fingerprint(candidate) == scan.fingerprint:
                        return candidate
        raise NotFoundError(f"the files of the scan {scan.id!r} have just changed; try again")

    def _examine(self, name: str) -> Facts:
        # Taken first, so that a file that comes while the headers are read is seen next time.
        stamps = {
            os.path.relpath(parent, self._path): _stamp(parent)
            for parent, _, _ in os.walk(self._path / name)
        }
        sources, _ = find_sources(self._path / name)
        files = [frame.path for x in sources if x.dicom for frame in x.dicom.frames]
        if files:
            newest = max(files, key=_stamp)
            stamps[os.path.relpath(newest, self._path)] = _stamp(newest)
        # A linked folder goes by the link's name.
        target = (self._path / name).resolve().name
        scans = {name + x.name.removeprefix(target): self._entry(x) for x in sources if x.dicom}
        return {"stamps": stamps, "scans": scans}

    def _entry(self, source: Source) -> Facts:
        from renal_core.formats.dicom_series import SCAN_INFO

        assert source.dicom
        header, frames = source.dicom.header, source.dicom.frames
        return {
            "fingerprint": _fingerprint(source.dicom),
            "info": {name: str(header.get(name)) for name in SCAN_INFO if header.get(name)},
            "files": sorted({os.path.relpath(frame.path, self._path) for frame in frames}),
        }


def _stamp(path: str | Path) -> int:
    try:
        return os.stat(path).st_mtime_ns  # noqa: PTH116  (it runs for each folder at each poll)
    except OSError:
        return 0


def _changed(root: Path, stamps: dict[str, int]) -> bool:
    return any(_stamp(f"{root}/{name}") != stamp for name, stamp in stamps.items())


def _fingerprint(scan: DicomScan) -> str:
    frames = [(str(x.header.get("SOPInstanceUID")), x.index, x.position) for x in scan.frames]
    return hashlib.sha256(repr(frames).encode()).hexdigest()[:24]
