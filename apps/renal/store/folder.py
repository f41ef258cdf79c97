"""A study folder in MONAI Label's layout: ``ID.nii.gz`` and ``labels/TAG/ID.nii.gz``."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal.store.folder_dicom import DicomSubfolders
from renal.store.records import DRAFT, FINAL, TICK_SECONDS, WHOLE_SLIDE, Label, Listing, Scan
from renal.store.scan_cache import ScanCache
from renal.store.workspace import Workspace
from renal_core.errors import NotFoundError, RenalError, UnreadableError
from renal_core.files import name_for, remove_partials, replacing
from renal_core.formats.label_files import read_label
from renal_core.formats.ultrasound_video import VIDEO_SUFFIXES
from renal_core.formats.volumes import (
    CASE_SUFFIXES,
    PICTURE_SUFFIXES,
    SLIDE_SUFFIXES,
    SUFFIXES,
    label_suffix,
    read_volume,
    split_name,
    write_volume,
)
from renal_core.labels import CODED_MODALITIES, FLAT, names_from_label_info
from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal_core.formats.dicom_origin import Origin

#: Marks the labels that we wrote, so that they are known as ours if the workspace is lost.
_NOTE_SUFFIX = ".renal.json"

_LABELS = "labels"
_STOCK_INDEX = "datastore_v2.json"
_LABEL_SUFFIXES = (*SUFFIXES, *PICTURE_SUFFIXES)
_BY_SUFFIX = dict.fromkeys(SLIDE_SUFFIXES, "SM") | dict.fromkeys(VIDEO_SUFFIXES, "US")


class Folder:
    remote = False

    def __init__(
        self, path: Path, workspace: Workspace, coding: str | None, cache_bytes: float
    ) -> None:
        self.path = path.absolute()
        self._workspace = workspace
        self._coding = coding
        self._dicom = DicomSubfolders(self.path, workspace)
        self._cache = ScanCache(workspace, cache_bytes, lambda scan, _: self._dicom.source_of(scan))
        self._seen: object = None
        self._labels: dict[str, Label] = {}
        self._stock: tuple[object, dict[str, Any]] = None, {}

    def poll(self) -> Listing | None:
        files, others = _contents(self.path, CASE_SUFFIXES)
        ours = _LABELS, os.path.relpath(self._workspace.path, self.path)
        series = self._dicom.scans([name for name in others if name not in ours])
        references = [
            f"{tag}/{name}@{fingerprint}"
            for tag in _subfolders(self.path / _LABELS)
            for name, fingerprint in _contents(self.path / _LABELS / tag, _LABEL_SUFFIXES)[
                0
            ].items()
        ]
        if (files, series, references) == self._seen:
            return None
        self._read_stock_index()
        scans = {scan.id: scan for scan in series}
        for name, fingerprint in files.items():
            key, suffix = _split(name)
            if suffix not in PICTURE_SUFFIXES or key not in scans:
                info = self._stock_info(key, "image")
                if suffix not in SUFFIXES:
                    info[WHOLE_SLIDE] = suffix in SLIDE_SUFFIXES
                scans[key] = Scan(key, name, _BY_SUFFIX.get(suffix), fingerprint, info)
        self._labels = {key: self._labels.get(key) or self._found(key) for key in references}
        self._seen = files, series, references
        return Listing([*scans.values()], [x for x in self._labels.values() if x.scan in scans])

    def sweep(self) -> None:
        for folder in (self.path, *(self.path / _LABELS).glob("*/")):
            with suppress(OSError):  # It may have become read-only.
                remove_partials(folder)

    def scan_path(self, scan: Scan) -> Path:
        if not self._is_dicom(scan):
            return self.path / scan.name
        if scan.modality == "SM":
            return self._dicom.source_of(scan).files[0]
        return self._cache.path(scan)

    def origin(self, scan: Scan) -> Origin:
        if not self._is_dicom(scan):
            raise RenalError(f"a SEG refers to DICOM files, and the scan {scan.id!r} has none")
        return self._cache.origin(scan)

    def add_scan(self, scan_id: str, file: Path) -> None:
        name = scan_id + (_split(file.name)[1] or ".dcm")
        with replacing(self.path / name, durable=True) as partial:
            shutil.copyfile(file, partial)

    def remove_scan(self, scan: Scan) -> None:
        if self._is_dicom(scan):
            raise RenalError("a DICOM series is not deleted here: remove its files")
        self.scan_path(scan).unlink()

    def fetch_label(self, scan: Scan, label: Label, image: Volume) -> Volume:
        reference = label.reference or ""
        path = self._kept(reference)
        if not path.exists():
            path = self._path_of(reference)
            if not path.exists() or _reference(path) != reference:
                raise NotFoundError(f"labels/{path.parent.name}/{path.name} was changed or removed")
        names = names_from_label_info(label.info.get("source_names"))
        stated = _inside(label.info, "params", "label_names")
        names = names or {value: name for name, value in stated.items()}
        # In a folder of several modalities, the coding is that of those which it can describe.
        coded = self._coding and image.modality in CODED_MODALITIES[self._coding]
        given = names or (self._coding if coded else self._stock_names(label))
        return read_label(path, given, scan=image)

    def publishes(self, scan: Scan, tag: str) -> bool:
        """In a read-only folder, labels stay in the workspace."""
        if tag not in (FINAL, DRAFT):
            return False
        places = self.path / _LABELS / tag, self.path / _LABELS, self.path
        nearest = next((place for place in places if place.exists()), None)
        return nearest is None or os.access(nearest, os.W_OK, effective_ids=True)

    def publish(self, scan: Scan, label: Label, file: Path) -> str:
        if not self.path.is_dir():
            raise NotFoundError(f"the studies folder {self.path} does not exist")
        if scan.modality in FLAT and label_suffix(volume := read_volume(file)) == ".png":
            with self._workspace.scratch() as scratch:
                write_volume(volume, scratch / "label.png")
                return self._publish(scan, label, scratch / "label.png")
        return self._publish(scan, label, file)

    def _publish(self, scan: Scan, label: Label, file: Path) -> str:
        path = self.path / _LABELS / label.tag / (scan.id + _split(file.name)[1])
        if _own_note(path).get("time", 0) > label.time:
            return f"{label.tag}/{path.name}@superseded"
        suffixes = _LABEL_SUFFIXES if scan.modality in FLAT else SUFFIXES
        present = [x for end in suffixes if (x := path.with_name(scan.id + end)).exists()]
        for other in present:
            self._keep(other)
        note = {
            "format_version": 1,
            "sha256": _digest(file),
            "label_info": label.info["label_info"],
        }
        note |= {name: label.info[name] for name in ("labelled",) if name in label.info}
        note |= {name: getattr(label, name) for name in ("author", "time", "model_version")}
        with replacing(_note_path(path), durable=True) as partial:
            partial.write_text(json.dumps(note))
        with replacing(path, durable=True) as partial:
            shutil.copyfile(file, partial)
            os.utime(partial, (label.time, label.time))
        for other in set(present) - {path}:
            other.unlink()
        return _reference(path)

    def retract(self, scan: Scan, label: Label) -> None:
        path = self._path_of(label.reference or "")
        if path.exists() and _reference(path) == label.reference:
            self._keep(path)
            path.unlink()
            _note_path(path).unlink(missing_ok=True)

    def _is_dicom(self, scan: Scan) -> bool:
        return self._dicom.holds(scan) and not (self.path / scan.name).is_file()

    def _found(self, reference: str) -> Label:
        path = self._path_of(reference)
        scan, tag, time = _split(path.name)[0], path.parent.name, path.stat().st_mtime
        if note := _own_note(path):
            info = {name: x for name, x in note.items() if name in ("label_info", "labelled")}
            made = note["author"], note["time"], info, reference, note["model_version"]
            return Label(scan, tag, *made)
        info = self._stock_info(scan, _LABELS, tag)
        if note := _read_note(path):
            # Someone has replaced our file. It is in our coding, unless MONAI Label did that.
            time = max(time, note["time"] + TICK_SECONDS)
            if not isinstance(info.get("ts"), int) or info["ts"] < int(note["time"]):
                info = {"label_info": note["label_info"]}
        model = str(info["model"]) if "model" in info and "params" in info else None
        author = str(info.get("client_id") or "unknown")
        return Label(scan, tag, author, time, info, reference, model)

    def _read_stock_index(self) -> None:
        """What stock MONAI Label noted about each scan. It is read, and never written."""
        path = self.path / _STOCK_INDEX
        try:
            if (fingerprint := _fingerprint(path.stat())) != self._stock[0]:
                self._stock = fingerprint, _read_json(path)
        except FileNotFoundError:
            self._stock = None, {}

    def _stock_names(self, label: Label) -> dict[int, str] | None:
        """For a label that was listed without names, as all are while the index is cut short."""
        self._read_stock_index()
        if self._stock[0] and not self._stock[1]:
            raise UnreadableError(
                f"{_STOCK_INDEX} is damaged, and it may name this label's values; restore it, "
                "delete it, or state the coding with --labels"
            )
        info = self._stock_info(label.scan, _LABELS, label.tag)
        return names_from_label_info(info.get("label_info")) or None

    def _stock_info(self, scan: str, *keys: str) -> dict[str, Any]:
        info = _inside(self._stock[1], "objects", scan, *keys, "info")
        return {k: v for k, v in info.items() if k not in ("name", "path")}

    def _path_of(self, reference: str) -> Path:
        return self.path / _LABELS / reference.rpartition("@")[0]

    def _keep(self, file: Path) -> None:
        """Copy a label file into the workspace before it goes, unless it came from there."""
        if self._workspace.rows(
            "SELECT 1 FROM labels WHERE scan = ? AND reference = ? AND NOT found",
            _split(file.name)[0], _reference(file),
        ) or _own_note(file).get("model_version"):  # fmt: skip
            return
        with replacing(self._kept(_reference(file)), durable=True) as partial:
            shutil.copyfile(file, partial)

    def _kept(self, reference: str) -> Path:
        suffix = _split(reference.rpartition("@")[0])[1]
        return self._workspace.path / "replaced" / (name_for(reference) + suffix)


def _split(name: str) -> tuple[str, str]:
    return split_name(name, CASE_SUFFIXES)


def _is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def _contents(folder: Path, suffixes: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """The fingerprint of each such file, and the subfolders and .dcm files; none that is hidden."""
    files, others = {}, []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or not entry.name.isprintable():
            continue
        if entry.is_dir() or entry.name.endswith(".dcm"):
            others.append(entry.name)
        elif entry.name.lower().endswith(suffixes):
            with suppress(FileNotFoundError):
                files[entry.name] = _fingerprint(entry.stat())
    # A picture with the name of another file is taken for its preview.
    taken = {_split(name)[0] for name in files if not _is_picture(name)}
    return {
        k: v for k, v in files.items() if not _is_picture(k) or _split(k)[0] not in taken
    }, others


def _subfolders(folder: Path) -> list[str]:
    found = _contents(folder, ())[1] if folder.is_dir() else []
    return [name for name in found if (folder / name).is_dir()]


def _fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


def _reference(file: Path) -> str:
    return f"{file.parent.name}/{file.name}@{_fingerprint(file.stat())}"


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _note_path(file: Path) -> Path:
    return file.with_name(f".{_split(file.name)[0]}{_NOTE_SUFFIX}")


def _read_note(file: Path) -> dict[str, Any]:
    note = _read_json(_note_path(file))
    return note if note.get("format_version") == 1 and "time" in note else {}


def _own_note(file: Path) -> dict[str, Any]:
    """Empty unless the file is as we wrote it."""
    note = _read_note(file)
    return note if note and file.exists() and note["sha256"] == _digest(file) else {}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return _inside(json.loads(path.read_bytes()))
    except OSError, ValueError:
        return {}


def _inside(value: Any, *keys: str) -> dict[str, Any]:
    """A JSON object within others. Empty if they are not as expected."""
    if not isinstance(value, dict):
        return {}
    return _inside(value.get(keys[0]), *keys[1:]) if keys else value
