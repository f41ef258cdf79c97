"""A study folder in MONAI Label's layout: ``ID.nii.gz`` and ``labels/TAG/ID.nii.gz``."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from renal.store.records import DRAFT, FINAL, Label, Listing, Scan
from renal.store.workspace import Workspace
from renal_core.errors import NotFoundError
from renal_core.files import replacing
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import SINGLE_FILE_SUFFIXES, split_name
from renal_core.labels import coding_named, names_from_label_info
from renal_core.volume import Volume

#: Marks the labels that we wrote, so that they are known as ours if the workspace is lost.
_NOTE_SUFFIX = ".renal.json"


class Folder:
    def __init__(self, path: Path, workspace: Workspace, coding: str | None) -> None:
        if not path.is_dir():
            raise NotFoundError(f"the studies folder {path} does not exist")
        self.path = path.absolute()
        self._replaced = workspace.folder("replaced")
        self._coding = coding
        self._seen: object = None
        self._stock_index = _stock_index(self.path)

    def poll(self) -> Listing | None:
        scans = {split_name(f.name)[0]: (f.name, _fingerprint(f)) for f in _volumes(self.path)}
        labels = {
            (split_name(file.name)[0], tag.name): (_reference(file), file.stat().st_mtime)
            for tag in sorted((self.path / "labels").glob("*/"))
            for file in _volumes(tag)
        }
        if (scans, labels) == self._seen:
            return None
        self._seen = scans, labels
        return Listing(
            [
                Scan(key, name, None, fingerprint, self._stock_info(key, "image"))
                for key, (name, fingerprint) in scans.items()
            ],
            [self._found(key, tag, *found) for (key, tag), found in labels.items() if key in scans],
        )

    def scan_path(self, scan: Scan) -> Path:
        return self.path / scan.name

    def add_scan(self, scan_id: str, file: Path) -> None:
        with replacing(self.path / (scan_id + split_name(file.name)[1]), durable=True) as partial:
            shutil.copyfile(file, partial)

    def remove_scan(self, scan: Scan) -> None:
        self.scan_path(scan).unlink()

    def fetch_label(self, scan: Scan, label: Label, image: Volume) -> Volume:
        reference = label.reference or ""
        path = self._kept(reference)
        if not path.exists():
            path = self.path / "labels" / reference.rpartition("@")[0]
            if not path.exists() or _reference(path) != reference:
                raise NotFoundError(f"labels/{path.parent.name}/{path.name} was changed or removed")
        names = names_from_label_info(label.info.get("label_info"))
        stated = label.info.get("params", {}).get("label_names")
        if not names and isinstance(stated, dict):
            names = {value: name for name, value in stated.items()}
        return read_label(
            path, names or (coding_named(self._coding) if self._coding else None), scan=image
        )

    def publishes(self, tag: str) -> bool:
        return tag in (FINAL, DRAFT)

    def publish(self, scan: Scan, label: Label, file: Path) -> str:
        path = self.path / "labels" / label.tag / f"{scan.id}.nii.gz"
        self._keep_others(scan, label.tag)
        note = {
            "format_version": 1,
            "sha256": _digest(file),
            "author": label.author,
            "model_version": label.model_version,
            "label_info": label.info["label_info"],
        }
        with replacing(_note_path(path), durable=True) as partial:
            partial.write_text(json.dumps(note))
        with replacing(path, durable=True) as partial:
            shutil.copyfile(file, partial)
            os.utime(partial, (label.time, label.time))
        for other in self._files(scan, label.tag):
            if other != path:
                other.unlink()
        return _reference(path)

    def retract(self, scan: Scan, tag: str) -> None:
        self._keep_others(scan, tag)
        for file in self._files(scan, tag):
            file.unlink()
            _note_path(file).unlink(missing_ok=True)

    def _found(self, scan: str, tag: str, reference: str, time: float) -> Label:
        path = self.path / "labels" / reference.rpartition("@")[0]
        note = _read_json(_note_path(path))
        if note.get("sha256") == (note and _digest(path)):
            info = {"label_info": note["label_info"]}
            return Label(scan, tag, note["author"], time, info, reference, note["model_version"])
        # A file that someone edited after we wrote it is still in our coding.
        info = {"label_info": note["label_info"]} if note else self._stock_info(scan, "labels", tag)
        model = str(info["model"]) if "model" in info and "params" in info else None
        return Label(
            scan, tag, str(info.get("client_id") or "unknown"), time, info, reference, model
        )

    def _stock_info(self, scan: str, *keys: str) -> dict[str, Any]:
        entry = self._stock_index.get(scan, {})
        for key in keys:
            entry = entry.get(key, {})
        return {k: v for k, v in entry.get("info", {}).items() if k not in ("name", "path")}

    def _files(self, scan: Scan, tag: str) -> list[Path]:
        if not self.publishes(tag):
            return []
        paths = (self.path / "labels" / tag / (scan.id + end) for end in SINGLE_FILE_SUFFIXES)
        return [path for path in paths if path.exists()]

    def _keep_others(self, scan: Scan, tag: str) -> None:
        """Copy label files that we did not write into the workspace, before they are replaced."""
        for file in self._files(scan, tag):
            if _read_json(_note_path(file)).get("sha256") != _digest(file):
                with replacing(self._kept(_reference(file)), durable=True) as partial:
                    shutil.copyfile(file, partial)

    def _kept(self, reference: str) -> Path:
        suffix = split_name(reference.rpartition("@")[0])[1]
        return self._replaced / (hashlib.sha256(reference.encode()).hexdigest()[:24] + suffix)


def _volumes(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.iterdir()):
        if not file.name.startswith(".") and split_name(file.name)[1] and file.is_file():
            yield file


def _fingerprint(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def _reference(file: Path) -> str:
    return f"{file.parent.name}/{file.name}@{_fingerprint(file)}"


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _note_path(file: Path) -> Path:
    return file.with_name(f".{split_name(file.name)[0]}{_NOTE_SUFFIX}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _stock_index(folder: Path) -> dict[str, Any]:
    """What stock MONAI Label noted about each scan. It is read, and never written."""
    return dict(_read_json(folder / "datastore_v2.json").get("objects", {}))
