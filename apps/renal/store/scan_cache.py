"""DICOM scans as NIfTI files, within a bound on their total size."""

from __future__ import annotations

import hashlib
import json
import os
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
from renal_core.files import replacing
from renal_core.formats.volumes import write_volume

if TYPE_CHECKING:
    from renal_core.formats.dicom_origin import Origin
    from renal_core.formats.dicom_series import DicomScan

_FORMAT_VERSION = 1
_SUFFIX = ".nii.gz"

#: A path that was handed out this recently may be about to be opened.
IN_USE_SECONDS = 10.0

#: Gives a scan's DICOM files. It may put them in the folder, which is temporary.
Fetch = Callable[[Scan, Path], "DicomScan"]


class ScanCache:
    def __init__(self, workspace: Workspace, limit_bytes: float, fetch: Fetch) -> None:
        self._workspace, self._limit_bytes, self._fetch = workspace, limit_bytes, fetch
        self._folder = workspace.folder("scans")
        self._locks: WeakValueDictionary[Path, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def path(self, scan: Scan) -> Path:
        key = repr((_FORMAT_VERSION, scan.id, scan.fingerprint))
        path = self._folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + _SUFFIX)
        with self._lock:
            one_download = self._locks.setdefault(path, threading.RLock())
        with one_download:
            try:
                _origin_path(path).stat()
                os.utime(path)
            except FileNotFoundError:
                self._fill(scan, path)
                self._evict(keep=path)
        return path

    def origin(self, scan: Scan) -> Origin:
        from renal_core.formats.dicom_origin import Origin

        return Origin.from_json(json.loads(_origin_path(self.path(scan)).read_bytes()))

    def _fill(self, scan: Scan, path: Path) -> None:
        from renal_core.formats import dicom
        from renal_core.formats.dicom_origin import Origin

        with self._workspace.scratch() as folder:
            found = self._fetch(scan, folder)
            volume = dicom.read(found)
        with replacing(_origin_path(path), durable=True) as partial:
            partial.write_text(json.dumps(asdict(Origin.of(found))))
        write_volume(volume, path, durable=True)

    def _evict(self, keep: Path) -> None:
        """The least recently used go first."""
        files = []
        for entry in os.scandir(self._folder):
            if entry.name.endswith(_SUFFIX) and not entry.name.startswith("."):
                with suppress(FileNotFoundError):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        total = sum(size for _, size, _ in files)
        for used, size, name in sorted(files):
            if total <= self._limit_bytes or time.time() - used < IN_USE_SECONDS:
                break
            if (path := Path(name)) != keep:
                path.unlink(missing_ok=True)
                _origin_path(path).unlink(missing_ok=True)
                total -= size


def _origin_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(_SUFFIX) + ".json")
