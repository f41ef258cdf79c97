"""Any supported file or folder as a volume. Each format's library loads only when needed."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from renal_core.errors import RenalError, UnreadableError
from renal_core.files import replacing
from renal_core.formats import itk
from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal_core.formats.dicom_series import DicomScan

NIFTI_SUFFIXES = (".nii.gz", ".nii")
#: Formats that are complete in one file.
SINGLE_FILE_SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".mha")
SUFFIXES = (*SINGLE_FILE_SUFFIXES, ".nhdr", ".mhd")


@dataclass(frozen=True)
class Source:
    """A scan that has been found but not yet read."""

    name: str
    """Fit to name the result's files."""
    path: Path
    dicom: DicomScan | None = None

    def read(self) -> Volume:
        if self.dicom is None:
            return read_volume(self.path)
        from renal_core.formats import dicom

        return dicom.read(self.dicom)


def split_name(name: str) -> tuple[str, str]:
    """A file's name and its volume suffix in lower case, which is empty if it has none."""
    suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def read_volume(path: Path) -> Volume:
    """Read a file, or a DICOM folder that holds one scan."""
    suffix = split_name(path.name)[1]
    if not suffix or not path.is_file():
        sources, problems = find_sources(path)
        if problems:
            raise problems[0]
        if len(sources) > 1:
            names = ", ".join(source.name for source in sources[:5])
            raise UnreadableError(f"expected one scan, but found {len(sources)}: {names}")
        return sources[0].read()
    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    if suffix not in NIFTI_SUFFIXES:
        return itk.read(path)
    from renal_core.formats import nifti

    return nifti.read(path)


def write_volume(volume: Volume, path: Path, *, durable: bool = False) -> None:
    """Write NIfTI or NRRD, by the path's suffix, all or nothing."""
    suffix = split_name(path.name)[1]
    if suffix not in (*NIFTI_SUFFIXES, ".nrrd"):
        raise RenalError(f"cannot write {path.name}: the formats are .nii.gz, .nii and .nrrd")
    with replacing(path, durable=durable) as partial:
        if suffix == ".nrrd":
            itk.write_nrrd(volume, partial)
        else:
            from renal_core.formats import nifti

            nifti.write(volume, partial)


def find_sources(path: Path) -> tuple[list[Source], list[UnreadableError]]:
    """The scans at a path, and what is wrong there; at least one of the lists has an item.

    A folder gives the volume files directly in it and the DICOM scans anywhere below it.
    """
    if not path.exists():
        return [], [UnreadableError("no such file or folder")]
    name, suffix = split_name(path.name)
    if suffix and path.is_file():
        return [Source(name, path)], []
    from renal_core.formats.dicom_series import files_below, find_scans

    files = files_below(path) if path.is_dir() else [path]
    sources = [
        Source(split_name(file.name)[0], file)
        for file in files
        if file.parent == path and split_name(file.name)[1]
    ]
    scans, problems = find_scans(file for file in files if not split_name(file.name)[1])
    sources += _named(scans, path)
    if not sources and not problems:
        formats = "NIfTI, NRRD, MetaImage or DICOM series"
        problems = [UnreadableError(f"found no {formats} here (give a series as its folder)")]
    return sources, problems


def _named(scans: list[DicomScan], path: Path) -> list[Source]:
    """One scan takes the folder's name. Several add their series number, then a count."""
    base = path.resolve().name if path.is_dir() else path.name.removesuffix(".dcm")
    if len(scans) == 1:
        return [Source(base, path, scans[0])]
    names = [f"{base}_series{int(scan.header.get('SeriesNumber') or 0)}" for scan in scans]
    total, seen, sources = Counter(names), Counter[str](), []
    for name, scan in zip(names, scans, strict=True):
        seen[name] += 1
        sources.append(Source(f"{name}_{seen[name]}" if total[name] > 1 else name, path, scan))
    return sources
