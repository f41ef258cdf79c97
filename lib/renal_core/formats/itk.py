"""NRRD files, which are read through ITK."""

from __future__ import annotations

import re
from contextlib import nullcontext
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from renal_core.errors import GeometryError, UnreadableError
from renal_core.formats.limits import checked_shape
from renal_core.formats.streams import gzipped, write_voxels
from renal_core.volume import LPS_TO_RAS, Array, Volume

_MAX_HEADER_BYTES = 1 << 20
_MAX_LAYERS = 16
_HEADER = re.compile(rb"NRRD.*?\n\r?\n", re.S)
_DETACHED = re.compile(rb"[\r\n]\s*data ?file\s*:", re.I)

#: Of ITK's messages.
_FUNCTION, _TOO_FEW = re.compile(r".*\[nrrd\] \w+: "), re.compile("got only|but received")
_ENDS_EARLY = "the file ends before its last slice"

#: No gzip stream holds more than this many times its own size.
_MOST_INFLATION = 1032


def read(path: Path) -> Volume:
    layers, _ = read_layers(path)
    if len(layers) > 1:
        raise GeometryError(f"expected one 3D volume, but each voxel has {len(layers)} values")
    return layers[0]


def read_layers(path: Path) -> tuple[list[Volume], dict[str, str]]:
    """One volume for each component of the voxels, and the header's fields."""
    import SimpleITK  # Writing does not need it.

    sitk: Any = SimpleITK
    attached = path.suffix.lower() != ".nhdr"
    if attached:
        _check_attached(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if (layers := reader.GetNumberOfComponents()) > _MAX_LAYERS:
            raise GeometryError(f"each voxel has more than {_MAX_LAYERS} values")
        voxel_bytes = layers * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        shape = checked_shape(reader.GetSize(), voxel_bytes)
        # ITK fills all the memory that the header asks for before it reads a voxel.
        if attached and prod(shape) * voxel_bytes > _MOST_INFLATION * path.stat().st_size:
            raise UnreadableError(_ENDS_EARLY)
        image = reader.Execute()
    except RuntimeError as error:
        cause = _FUNCTION.sub("", str(error).strip().splitlines()[-1])
        cause = _ENDS_EARLY if _TOO_FEW.search(cause) else cause
        raise UnreadableError(f"not a readable NRRD file: {cause}") from error
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    if "NRRD_space" not in fields:
        raise GeometryError("the header names no patient space, so left and right are unknown")
    size = image.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing())[:3, :3]
    affine[:3, 3] = image.GetOrigin()[:3]
    array = sitk.GetArrayFromImage(image).reshape(*shape[::-1], -1).T
    return [Volume(layer, LPS_TO_RAS @ affine) for layer in array], fields


def _check_attached(path: Path) -> None:
    """ITK would open whatever file the header names, and this one may be an upload."""
    with path.open("rb") as file:
        header = _HEADER.match(start := file.read(_MAX_HEADER_BYTES))
    if _DETACHED.search(header[0] if header else start):
        raise UnreadableError("its voxels are in another file; name it .nhdr")
    if not header:
        raise UnreadableError("it does not start with a whole NRRD header")


def write_nrrd(volume: Volume, path: Path, *, compress: bool = True) -> None:
    """Written here because the libraries' gzip takes longer than segmenting a kidney."""
    affine, kind = (LPS_TO_RAS @ volume.affine)[:3], volume.array.dtype.name
    header = [
        "NRRD0004",
        f"type: { {'float32': 'float', 'float64': 'double'}.get(kind, kind) }",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, volume.shape))}",
        f"space directions: {' '.join(map(_vector, affine[:, :3].T))}",
        "kinds: domain domain domain",
        "endian: little",
        f"encoding: {'gzip' if compress else 'raw'}",
        f"space origin: {_vector(affine[:, 3])}",
    ]
    with path.open("wb") as file:
        file.write("\n".join([*header, "", ""]).encode())
        with gzipped(file, "wb") if compress else nullcontext(file) as body:
            write_voxels(body, volume.array)


def _vector(values: Array) -> str:
    return f"({','.join(map(repr, values.tolist()))})"
