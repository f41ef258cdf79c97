"""NIfTI files. nibabel handles the header; the voxels stream through ISA-L's fast gzip."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal.igzip_lib import IsalError
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from renal_core.errors import GeometryError, UnreadableError
from renal_core.formats.intensity import rescaled
from renal_core.formats.limits import checked_shape
from renal_core.formats.streams import gzipped, read_voxels, write_voxels
from renal_core.pictures import RGB
from renal_core.volume import Volume

_DAMAGE: tuple[Any, ...] = (
    OSError, EOFError, ValueError, OverflowError, KeyError, IsalError, HeaderDataError,
)  # fmt: skip

_MM_PER_UNIT = {"unknown": 1.0, "mm": 1.0, "meter": 1000.0, "micron": 0.001}

#: What NIfTI has no field for goes in its description.
_STAMP = re.compile(r"Renal(?: modality=([A-Z]+))?( uncalibrated)?")


def read(path: Path) -> Volume:
    try:
        return _read(path)
    except _DAMAGE as error:
        raise UnreadableError(f"not a readable NIfTI file: {error}") from error


def _read(path: Path) -> Volume:
    with _open(path, "rb") as file:
        header = _read_header(file)
        kind = header.get_data_dtype()
        shape = checked_shape(header.get_data_shape(), kind.itemsize)
        if kind.kind not in "iuf" and (kind != RGB or shape[2] > 1):
            raise UnreadableError("the voxels are colours or complex numbers, not intensities")
        affine = _affine(header)
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        stored = read_voxels(file, shape, kind)
    slope, intercept = header.get_slope_inter()
    values = stored if kind == RGB else rescaled(stored, slope or 1.0, intercept or 0.0)
    return Volume(values, affine, *_stamp(header))


def _stamp(header: Any) -> tuple[str | None, bool]:
    """The modality, and whether the scale is known."""
    found = _STAMP.fullmatch(header["descrip"].item().decode("latin-1"))
    return (found[1], not found[2]) if found else (None, True)


def write(volume: Volume, path: Path) -> None:
    header: Any = Nifti1Header()
    header.set_data_shape(volume.shape)
    header.set_data_dtype(volume.array.dtype)
    header.set_xyzt_units("mm" if volume.calibrated else "unknown")
    if volume.modality or not volume.calibrated:
        modality = f" modality={volume.modality}" if volume.modality else ""
        header["descrip"] = f"Renal{modality}{'' if volume.calibrated else ' uncalibrated'}"
    header.set_sform(volume.affine, code="scanner")
    # ITK, and so Slicer, falls back on the qform when the sform is not quite orthogonal.
    header.set_qform(volume.affine, code="scanner")
    with _open(path, "wb") as file:
        header.write_to(file)
        write_voxels(file, volume.array)


@contextmanager
def _open(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with path.open(mode) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzipped(file, mode) as unpacked:
            yield unpacked


def _read_header(file: IO[bytes]) -> Any:
    start = file.read(Nifti2Header.sizeof_hdr)
    kinds: tuple[Any, ...] = Nifti1Header, Nifti2Header
    for kind in kinds:
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise UnreadableError("it does not start with a NIfTI header")


def _affine(header: Any) -> Any:
    if not header["sform_code"] and not header["qform_code"]:
        raise GeometryError(
            "the header gives no orientation (qform and sform codes are 0), so left and right "
            "are unknown; convert the scan again from DICOM"
        )
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    affine = header.get_best_affine()
    affine[:3] *= _MM_PER_UNIT[header.get_xyzt_units()[0]]
    return affine
