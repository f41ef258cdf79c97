"""MetaImage files. ITK's reader prints its complaints, and makes up what a file lacks."""

from __future__ import annotations

import io
import re
import zlib
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from renal_core.errors import GeometryError, UnreadableError
from renal_core.formats.limits import checked_shape
from renal_core.formats.streams import read_voxels
from renal_core.volume import LPS_TO_RAS, Array, Volume

_MAX_HEADER_BYTES = 1 << 20
_FIELD = re.compile(rb"^[ \t]*(\w+)[ \t]*[=:](.*)\n?", re.M)
_KINDS = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4",
    "DOUBLE": "f8",
}  # fmt: skip
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}
#: Accepts the header of zlib or of gzip.
_EITHER_WRAPPER = 32 + zlib.MAX_WBITS


def read(path: Path) -> Volume:
    try:
        return _read(path)
    except (OSError, ValueError, KeyError, zlib.error) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise UnreadableError(f"not a readable MetaImage file: {cause}") from error


def _read(path: Path) -> Volume:
    fields, start = _header(path)
    sizes = [int(size) for size in fields["DimSize"].split()]
    order = ">" if _is_set(fields, "BinaryDataByteOrderMSB") else "<"
    kind = np.dtype(order + _KINDS[fields["ElementType"].removeprefix("MET_")])
    shape, affine = checked_shape(sizes, kind.itemsize), _affine(fields, len(sizes))
    if (channels := int(fields.get("ElementNumberOfChannels", 1))) != 1:
        raise GeometryError(f"expected one 3D volume, but each voxel has {channels} values")
    if not _is_set(fields, "BinaryData", "True"):
        raise UnreadableError("its voxels are written as text; save it again in binary")
    if (name := fields["ElementDataFile"]).upper() != "LOCAL":
        if path.suffix.lower() != ".mhd":
            raise UnreadableError("its voxels are in another file; name it .mhd")
        if name.startswith("LIST") or "%" in name:
            raise UnreadableError("its voxels are in several files; save it as one .mha")
        path, start = path.parent / name, 0
    size, skipped = prod(shape) * kind.itemsize, int(fields.get("HeaderSize", 0))
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, start) if skipped == -1 else skipped or start)
        body = _inflated(file, size) if _is_set(fields, "CompressedData") else file
        return Volume(read_voxels(body, shape, kind), affine)


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and where they end."""
    fields = {}
    with path.open("rb") as file:
        for match in _FIELD.finditer(file.read(_MAX_HEADER_BYTES)):
            name, value = (part.decode(errors="surrogateescape").strip() for part in match.groups())
            fields[_SYNONYMS.get(name, name)] = value
            if name == "ElementDataFile":
                return fields, match.end()
    raise UnreadableError("it does not start with a whole MetaImage header")


def _is_set(fields: dict[str, str], name: str, usual: str = "False") -> bool:
    return fields.get(name, usual).startswith(("T", "t", "1"))


def _affine(fields: dict[str, str], axes: int) -> Array:
    def numbers(text: str, *shape: int) -> Array:
        return np.array(text.split(), float).reshape(shape)

    if "TransformMatrix" not in fields:
        raise GeometryError("the header gives no orientation, so left and right are unknown")
    spacing = numbers(fields.get("ElementSpacing") or fields["ElementSize"], axes)
    affine = np.eye(4)
    affine[:3, :3] = (numbers(fields["TransformMatrix"], axes, axes).T * spacing)[:3, :3]
    affine[:3, 3] = numbers(fields.get("Offset", "0 " * axes), axes)[:3]
    return np.asarray(LPS_TO_RAS @ affine)


def _inflated(file: IO[bytes], size: int) -> IO[bytes]:
    stream = zlib.decompressobj(_EITHER_WRAPPER)
    voxels = stream.decompress(file.read(), size + 1)
    if not stream.eof:
        raise UnreadableError("its voxels are cut short, or are more than its header says")
    return io.BytesIO(voxels)
