"""DICOM in a study folder's subfolders and .dcm files. Headers are read again only on a change."""

import os
from pathlib import Path

from renal.store.catalog import Catalog, Facts
from renal.store.records import Scan, dicom_scan
from renal.store.workspace import Workspace
from renal_core.errors import NotFoundError
from renal_core.files import name_for
from renal_core.formats.volumes import Source, dicom_sources, find_sources

#: What was learnt under another number is learnt again: the first knew no ultrasound or slides.
_FACTS_VERSION = 2
_BATCH = 50


class DicomSubfolders:
    """Their scans have the names that ``renal segment`` gives them."""

    def __init__(self, path: Path, workspace: Workspace) -> None:
        self._path = path
        self._catalog = Catalog(workspace, "subfolder")
        self._known: dict[str, Facts] = {}
        self._entries: dict[str, Facts] = {}

    def scans(self, names: list[str]) -> list[Scan]:
        known, examined = self._known or self._catalog.everything(), {}
        for name in names:
            facts = known.get(name, {})
            if facts.get("version") != _FACTS_VERSION or _changed(self._path, facts["stamps"]):
                known[name] = examined[name] = self._examine(name)
            if len(examined) >= _BATCH:
                self._catalog.update(examined)
                examined = {}
        self._catalog.update(examined | dict.fromkeys(known.keys() - names))
        self._known = {name: known[name] for name in names}
        self._entries = _entries(self._known)
        return [dicom_scan(key, x["fingerprint"], x["info"]) for key, x in self._entries.items()]

    def holds(self, scan: Scan) -> bool:
        self._entries = self._entries or _entries(self._catalog.everything())
        return scan.id in self._entries

    def source_of(self, scan: Scan) -> Source:
        names = self._entries[scan.id]["files"] if self.holds(scan) else ()
        found, damaged = dicom_sources((self._path / name for name in names), self._path)
        if damaged:
            raise damaged[0]
        for candidate in found:
            if _fingerprint(candidate) == scan.fingerprint:
                return candidate
        raise NotFoundError(f"the files of the scan {scan.id!r} have just changed; try again")

    def _examine(self, name: str) -> Facts:
        path = self._path / name
        # Taken first, so that a file that comes while the headers are read is seen next time.
        watched = [str(path), *(parent for parent, _, _ in os.walk(path))]
        stamps = {os.path.relpath(each, self._path): _stamp(each) for each in watched}
        sources = [source for source in find_sources(path)[0] if source.header]
        if files := [file for source in sources for file in source.files]:
            newest = max(files, key=_stamp)
            stamps[os.path.relpath(newest, self._path)] = _stamp(newest)
        # A linked folder goes by the link's name.
        link, target = (name, path.resolve().name) if path.is_dir() else ("", "")
        scans = {link + x.name.removeprefix(target): self._entry(x) for x in sources}
        return {"version": _FACTS_VERSION, "stamps": stamps, "scans": scans}

    def _entry(self, source: Source) -> Facts:
        from renal_core.formats.dicom_series import SCAN_INFO

        header = source.header
        return {
            "fingerprint": _fingerprint(source),
            "info": {name: str(header.get(name)) for name in SCAN_INFO if header.get(name)},
            "files": sorted(os.path.relpath(file, self._path) for file in source.files),
        }


def _entries(known: dict[str, Facts]) -> dict[str, Facts]:
    return {key: entry for facts in known.values() for key, entry in facts["scans"].items()}


def _stamp(path: str | Path) -> int:
    try:
        return os.stat(path).st_mtime_ns  # noqa: PTH116  (it runs for each folder at each poll)
    except OSError:
        return 0


def _changed(root: Path, stamps: dict[str, int]) -> bool:
    return any(_stamp(f"{root}/{name}") != stamp for name, stamp in stamps.items())


def _fingerprint(source: Source) -> str:
    parts: list[tuple[object, ...]] = [*source.parts]
    if source.dicom:
        parts = [(*part, x.position) for part, x in zip(parts, source.dicom.frames, strict=True)]
    return name_for(repr(parts))
