"""Voxels to and from files, through ISA-L's fast gzip, with no second copy in memory."""

from __future__ import annotations

from typing import IO, Any

import numpy as np
from isal import igzip

from renal_core.errors import UnreadableError
from renal_core.volume import Array

_CHUNK_BYTES = 1 << 20


def gzipped(file: IO[bytes], mode: str) -> Any:
    return igzip.IGzipFile("", mode, compresslevel=1, fileobj=file, mtime=0)


def read_voxels(file: Any, shape: tuple[int, ...], kind: np.dtype[Any]) -> Array:
    """Read an array whose first index runs fastest, in the machine's byte order."""
    planes = np.empty(shape[::-1], kind)
    buffer = planes.reshape(-1).view(np.uint8)
    for start in range(0, len(buffer), _CHUNK_BYTES):
        chunk = buffer[start : start + _CHUNK_BYTES]
        if file.readinto(chunk.data) != len(chunk):
            raise UnreadableError("the file ends before its last slice")
    file.read(1)  # Reaching the end makes gzip verify its checksum.
    return planes.astype(kind.newbyteorder("="), copy=False).T


def write_voxels(file: IO[bytes], array: Array) -> None:
    """Write an array with its first index running fastest."""
    for plane in array.T:
        file.write(np.ascontiguousarray(plane).data.cast("B"))
