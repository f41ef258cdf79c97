"""DICOM scans as NIfTI files, and whole slides as they are, within a bound on their total size."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from renal.store.records import Scan
from renal.store.workspace import Workspace
from renal_core.errors import RenalError
from renal_core.files import replacing
from renal_core.formats.volumes import Source, write_volume
from renal_core.labels import FLAT

if TYPE_CHECKING:
    from renal_core.formats.dicom_origin import Origin

_FORMAT_VERSION = 1
_SUFFIX = ".nii.gz"

#: Of a folder with the levels of a whole slide.
_SLIDE = ".slide"

#: A path that was handed out this recently may be about to be opened.
IN_USE_SECONDS = 10.0

#: Labels need room on the same disk. It leaves this much free, or this share of a small disk.
_SPARE_BYTES, _SPARE_SHARE = 2e9, 0.05

#: Gives a scan's DICOM files. It may put them in the folder, which is temporary.
type Fetch = Callable[[Scan, Path], Source]


class ScanCache:
    def __init__(self, workspace: Workspace, limit_bytes: float, fetch: Fetch) -> None:
        self._workspace, self._limit_bytes, self._fetch = workspace, limit_bytes, fetch
        self._folder = workspace.folder("scans")
        self._locks: WeakValueDictionary[Path, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def path(self, scan: Scan) -> Path:
        key = repr((_FORMAT_VERSION, scan.id, scan.fingerprint))
        suffix = _SLIDE if scan.modality == "SM" else _SUFFIX
        path = self._folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + suffix)
        with self._lock:
            one_download = self._locks.setdefault(path, threading.RLock())
        with one_download:
            try:
                _origin_path(path).stat()
                os.utime(path)
            except FileNotFoundError:
                try:
                    self._fill(scan, path)
                finally:
                    self._evict(keep=path)
        return path / "0.dcm" if suffix == _SLIDE else path

    def origin(self, scan: Scan) -> Origin:
        from renal_core.formats.dicom_origin import Origin

        if scan.modality in FLAT:
            raise RenalError(f"a SEG is made for CT and MR, and this scan is {scan.modality}")
        return Origin.from_json(json.loads(_origin_path(self.path(scan)).read_bytes()))

    def _fill(self, scan: Scan, path: Path) -> None:
        from renal_core.formats.dicom_origin import Origin

        with self._workspace.scratch() as folder:
            found = self._fetch(scan, folder)
            if found.is_slide:
                _move_levels(found, folder / "levels", path)
            else:
                write_volume(found.read(), path, durable=True)
        with replacing(_origin_path(path), durable=True) as partial:
            partial.write_text(json.dumps(found.dicom and asdict(Origin.of(found.dicom))))

    def _evict(self, keep: Path) -> None:
        """The least recently used go first."""
        files = []
        for entry in os.scandir(self._folder):
            if entry.name.endswith((_SUFFIX, _SLIDE)) and not entry.name.startswith("."):
                with suppress(FileNotFoundError):
                    parts = list(os.scandir(entry)) if entry.is_dir() else [entry]
                    size = sum(part.stat().st_size for part in parts)
                    files.append((entry.stat().st_mtime, size, entry.path))
        total = sum(size for _, size, _ in files)
        disk = shutil.disk_usage(self._folder)
        spare = min(_SPARE_BYTES, _SPARE_SHARE * disk.total)
        # It always keeps a little, for the cases in hand.
        room = max(total + disk.free - spare, spare / 4)
        for used, size, name in sorted(files):
            if total <= min(self._limit_bytes, room) or time.time() - used < IN_USE_SECONDS:
                break
            if (path := Path(name)) != keep:
                _origin_path(path).unlink(missing_ok=True)
                shutil.rmtree(path, ignore_errors=True)
                path.unlink(missing_ok=True)
                total -= size


def _move_levels(slide: Source, gathering: Path, path: Path) -> None:
    """OpenSlide finds the levels beside the one that it is given."""
    gathering.mkdir()
    for number, file in enumerate(slide.files):
        file.rename(gathering / f"{number}.dcm")
    shutil.rmtree(path, ignore_errors=True)
    gathering.rename(path)


def _origin_path(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] + ".json")
