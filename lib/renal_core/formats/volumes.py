"""Any supported file or folder as a volume. Each format's library loads only when needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_core.errors import ModalityError, RenalError, UnreadableError
from renal_core.files import replacing
from renal_core.formats import itk, metaimage
from renal_core.formats.limits import within_memory
from renal_core.formats.ultrasound_video import VIDEO_SUFFIXES, read_video
from renal_core.labels import FLAT
from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal_core.formats.dicom_cases import DicomCase
    from renal_core.formats.dicom_series import DicomScan

NIFTI_SUFFIXES = (".nii.gz", ".nii")
#: Formats of volumes that are complete in one file.
SINGLE_FILE_SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".mha")
SUFFIXES = (*SINGLE_FILE_SUFFIXES, ".nhdr", ".mhd")

_TIFF_SUFFIXES = (".tif", ".tiff")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", *_TIFF_SUFFIXES)
#: A TIFF file is a whole slide too, if it is tiled.
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide")
CASE_SUFFIXES = (*SUFFIXES, *PICTURE_SUFFIXES, *VIDEO_SUFFIXES, *SLIDE_SUFFIXES)

WHOLE_SLIDE = "it is a whole slide, which is read region by region and not as one picture"


@dataclass(frozen=True)
class Source:
    """A scan, picture, clip or whole slide that has been found but not yet read."""

    name: str
    """Fit to name the result's files."""
    path: Path
    dicom: DicomScan | None = None
    """A stack of DICOM slices."""
    flat: DicomCase | None = None
    """Ultrasound or a whole slide in DICOM."""

    @property
    def header(self) -> Any:
        """A DICOM dataset without pixels, or None."""
        found = self.dicom or self.flat
        return found.header if found else None

    @property
    def files(self) -> list[Path]:
        if self.dicom:
            return sorted({frame.path for frame in self.dicom.frames})
        return self.flat.files if self.flat else [self.path]

    @property
    def parts(self) -> list[tuple[str, int]]:
        """Of DICOM: the instances, each with a number, that this case shares with no other."""
        if self.dicom:
            return [(str(x.header.get("SOPInstanceUID")), x.index) for x in self.dicom.frames]
        return self.flat.parts if self.flat else []

    @property
    def is_slide(self) -> bool:
        return self.header.Modality == "SM" if self.header else is_slide(self.path)

    @property
    def is_picture(self) -> bool:
        """Whether it is a picture, a clip or a slide, as far as that shows without reading it."""
        return not self.dicom and bool(self.flat or not split_name(self.path.name)[1])

    @within_memory()
    def read(self) -> Volume:
        if self.flat:
            if self.flat.ultrasound is None:
                raise ModalityError(WHOLE_SLIDE)
            return self.flat.ultrasound.read()
        if self.dicom is None:
            return read_volume(self.path)
        from renal_core.formats import dicom

        return dicom.read(self.dicom)


def split_name(name: str, suffixes: tuple[str, ...] = SUFFIXES) -> tuple[str, str]:
    """A file's name and its suffix in lower case, which is empty if it is none of these."""
    suffix = next((suffix for suffix in suffixes if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def label_suffix(volume: Volume) -> str:
    """Of the file in which a scan's label is given to people."""
    return ".png" if volume.modality in FLAT and volume.shape[2] == 1 else ".nii.gz"


def is_slide(path: Path) -> bool:
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        return path.suffix.lower() in SLIDE_SUFFIXES
    from renal_core.formats.tiff import is_tiled

    return is_tiled(path)


@within_memory()
def read_volume(path: Path) -> Volume:
    """Read a file, or a DICOM folder that holds one scan."""
    suffix = split_name(path.name, CASE_SUFFIXES)[1]
    if not suffix or not path.is_file():
        return only_source(path).read()
    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    if is_slide(path):
        raise ModalityError(WHOLE_SLIDE)
    if suffix in VIDEO_SUFFIXES:
        return read_video(path)
    if suffix in PICTURE_SUFFIXES:
        from renal_core.formats import picture_files

        return picture_files.read(path)
    if suffix in (".mha", ".mhd"):
        return metaimage.read(path)
    if suffix not in NIFTI_SUFFIXES:
        return itk.read(path)
    from renal_core.formats import nifti

    return nifti.read(path)


def write_volume(volume: Volume, path: Path, *, durable: bool = False) -> None:
    """Write NIfTI, NRRD or PNG, by the path's suffix, all or nothing."""
    suffix = split_name(path.name, CASE_SUFFIXES)[1]
    if suffix not in (*NIFTI_SUFFIXES, ".nrrd", ".png"):
        raise RenalError(f"cannot write {path.name}: the formats are .nii.gz, .nii, .nrrd and .png")
    with replacing(path, durable=durable) as partial:
        if suffix == ".nrrd":
            itk.write_nrrd(volume, partial)
        elif suffix == ".png":
            from renal_core.formats import picture_files

            picture_files.write_png(volume, partial)
        else:
            from renal_core.formats import nifti

            nifti.write(volume, partial)


def only_source(path: Path) -> Source:
    """The one case at a path. Pictures beside a volume, such as previews, do not count."""
    sources, problems = find_sources(path)
    if problems:
        raise problems[0]
    sources = [source for source in sources if not source.is_picture] or sources
    if len(sources) > 1:
        names = ", ".join(source.name for source in sources[:5])
        raise UnreadableError(f"expected one scan, but found {len(sources)}: {names}")
    return sources[0]


def find_sources(path: Path) -> tuple[list[Source], list[UnreadableError]]:
    """The cases at a path, and what is wrong there; at least one of the lists has an item.

    A folder gives the files of cases directly in it, and the DICOM cases anywhere below it.
    """
    if not path.exists():
        return [], [UnreadableError("no such file or folder")]
    name, suffix = split_name(path.name, CASE_SUFFIXES)
    if suffix and path.is_file():
        return [Source(name, path)], []
    from renal_core.formats.dicom_series import files_below

    files = files_below(path) if path.is_dir() else [path]
    names = {file: split_name(file.name, CASE_SUFFIXES) for file in files}
    sources = [Source(x, file) for file, (x, end) in names.items() if end and file.parent == path]
    found, problems = dicom_sources((file for file, (_, end) in names.items() if not end), path)
    if not (sources or found or problems):
        formats = "NIfTI, NRRD, MetaImage, picture, video, slide or DICOM series"
        problems = [UnreadableError(f"found no {formats} here (give a series as its folder)")]
    return sources + found, problems


def dicom_sources(files: Iterable[Path], path: Path) -> tuple[list[Source], list[UnreadableError]]:
    """One case takes the name of ``path``. Several add their series number, then a count.

    Ultrasound beside stacks of slices does not change their names. It goes by its file's.
    """
    from renal_core.formats.dicom_cases import find_cases

    scans, flats, problems = find_cases(files)
    base = path.resolve().name if path.is_dir() else path.name.removesuffix(".dcm")
    stacks = [_series_name(base, scan.header) if len(scans) > 1 else base for scan in scans]
    alone = not path.is_dir() or len(scans) + len(flats) == 1
    others = [base if alone else _flat_name(base, path, flat) for flat in flats]
    names = iter(_numbered(stacks + others))
    sources = [Source(next(names), path, scan) for scan in scans]
    return sources + [Source(next(names), path, flat=flat) for flat in flats], problems


def _series_name(base: str, header: Any) -> str:
    from renal_core.formats.dicom_series import number_in

    return f"{base}_series{number_in(header, 'SeriesNumber')}"


def _flat_name(base: str, folder: Path, flat: DicomCase) -> str:
    if flat.ultrasound is None:
        return _series_name(base, flat.header)
    return "_".join([base, *flat.files[0].relative_to(folder).parts]).removesuffix(".dcm")


def _numbered(names: list[str]) -> list[str]:
    total, seen, numbered = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}_{seen[name]}" if total[name] > 1 else name)
    return numbered
