"""The scans of a folder or a datastore, listed without keeping their headers or voxels."""

import glob
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pydicom
from pydicom.errors import InvalidDicomError

from renal.patients.person import stored_person
from renal.store.records import FINAL
from renal_core.errors import NotFoundError, UnavailableError
from renal_core.formats.dicom_series import files_below
from renal_core.formats.volumes import SINGLE_FILE_SUFFIXES, split_name
from renal_core.measurements.mayo import NOBODY, Person

if TYPE_CHECKING:
    from renal.store.datastore import Datastore
    from renal.store.records import Label, Scan

_FACTS = ("PatientID", "StudyDate", "SeriesDescription", "Modality")
_SCAN_MODALITIES = ("CT", "MR", "PT", "NM", "US")


@dataclass(frozen=True)
class Inputs:
    scan: list[Path]
    """A volume file first and then any that it refers to, or the files of one DICOM series."""
    label: Path | None = None
    """A person's label, to measure in place of the model's."""
    person: Person = NOBODY


@dataclass(frozen=True)
class Job:
    id: str
    source: str
    fingerprint: str
    fetch: Callable[[], Inputs]
    facts: dict[str, str] = field(default_factory=dict)
    """By DICOM keyword, and ``author`` for a person's label."""


def folder_jobs(folder: Path) -> list[Job]:
    """Volume files and DICOM series at any depth, except in folders called ``labels``."""
    if not folder.is_dir():
        raise NotFoundError(f"the folder {folder} does not exist")
    volumes = []
    facts: dict[str, dict[str, str]] = {}
    series: dict[str, list[str]] = defaultdict(list)
    for path in files_below(folder):
        name = path.relative_to(folder)
        if "labels" in name.parts[:-1]:
            continue
        if split_name(path.name)[1]:
            volumes.append(name.as_posix())
        elif found := _series_of(path, name.as_posix()):
            facts.setdefault(*found)
            series[found[0]].append(name.as_posix())
    stems = Counter(split_name(name)[0] for name in volumes)
    jobs = [
        _file_job(stem if stems[stem] == 1 else name, name, folder, _with_data(folder, name), {})
        for name in volumes
        for stem in [split_name(name)[0]]
    ]
    return jobs + [
        _file_job(uid, Path(names[0]).parent.as_posix(), folder, names, facts[uid])
        for uid, names in series.items()
    ]


def datastore_jobs(store: Datastore, *, reviewed: bool) -> list[Job]:
    store.sync()
    if store.problem:
        raise UnavailableError(store.problem)
    finals = {label.scan: label for label in store.labels(tag=FINAL)} if reviewed else {}
    return [_stored_job(store, scan, finals.get(scan.id)) for scan in store.scans()]


def _stored_job(store: Datastore, scan: Scan, label: Label | None) -> Job:
    def fetch() -> Inputs:
        path = store.label_path(label) if label else None
        return Inputs([store.scan_path(scan)], path, stored_person(store, scan))

    facts = {key: str(scan.info[key]) for key in _FACTS if scan.info.get(key)}
    if scan.modality:
        facts["Modality"] = scan.modality
    if label:
        facts["author"] = label.author
    state = scan.fingerprint, label and label.version, scan.info.get("age"), scan.info.get("height")
    return Job(scan.id, scan.name, " ".join(map(str, state)), fetch, facts)


def _series_of(path: Path, name: str) -> tuple[str, dict[str, str]] | None:
    """A DICOM image's series. A damaged file is a series of its own, which then fails by name."""
    try:
        header = pydicom.dcmread(
            path, stop_before_pixels=True, specific_tags=[*_FACTS, "SeriesInstanceUID"]
        )
        facts = {key: str(header.get(key)) for key in _FACTS if header.get(key)}
        uid = re.sub(r"[^\d.]", "", str(header.get("SeriesInstanceUID", ""))).strip(".")
    except InvalidDicomError:
        return None
    except Exception:  # pydicom raises many kinds for a broken header.
        return name, {}
    if facts.get("Modality") not in _SCAN_MODALITIES:
        return None
    return uid or Path(name).parent.as_posix(), facts


def _with_data(folder: Path, name: str) -> list[str]:
    """A file, and for a detached header the files of its name that hold the voxels."""
    stem, suffix = split_name(name)
    if suffix in SINGLE_FILE_SUFFIXES:
        return [name]
    beside = sorted(glob.glob(f"{glob.escape(stem)}.*", root_dir=folder))  # noqa: PTH207
    return [name, *(other for other in beside if not split_name(other)[1])]


def _file_job(id: str, source: str, folder: Path, names: list[str], facts: dict[str, str]) -> Job:
    digest = hashlib.sha256()
    for path in (folder / name for name in names):
        status = path.stat() if path.exists() else path.lstat()
        digest.update(f"{status.st_size} {status.st_mtime_ns};".encode())
    return Job(id, source, digest.hexdigest(), partial(_local, folder, names), facts)


def _local(folder: Path, names: list[str]) -> Inputs:
    return Inputs([folder / name for name in names])
