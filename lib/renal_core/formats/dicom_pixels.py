"""Decoding DICOM pixels.

The decoders of compressed pixels are C libraries, and some abort on a corrupt stream. So they run
in a child process, which is this module run as a program.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import cycle
from math import prod
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, cast

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import pixel_array

from renal_core.errors import UnreadableError
from renal_core.formats.limits import checked_shape
from renal_core.volume import Array

#: A NumPy type, such as ``<i2``, comes before each file's pixels.
_KIND_BYTES = 3

_MAX_CHILDREN, _FILES_A_CHILD = 4, 32
#: What comes before the length of PixelData.
_PIXEL_ELEMENT = {
    uid.ImplicitVRLittleEndian: b"\xe0\x7f\x10\x00",
    uid.ExplicitVRLittleEndian: b"\xe0\x7f\x10\x00OW\x00\x00",
}
_END_MARKED = (*uid.JPEGTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_END_OF_IMAGE = b"\xff\xd9"


def decoded(files: Sequence[tuple[Path, Any]]) -> Iterator[Array]:
    """For each path and its header, the stored values as (frames, rows, columns[, 3])."""
    shapes = [_shape(header) for _, header in files]
    for path, header in files:
        if not getattr(header, "has_pixels", True):
            raise UnreadableError(f"cannot decode the pixels of {path.name}: the file is cut short")
    if any(header.file_meta.TransferSyntaxUID.is_compressed for _, header in files):
        yield from _decoded_apart([path for path, _ in files], shapes)
        return
    for (path, header), shape in zip(files, shapes, strict=True):
        try:
            pixels = _plain(path, header, shape).reshape(shape)
        except Exception as error:  # pydicom raises many kinds for a broken file.
            raise UnreadableError(f"cannot decode the pixels of {path.name}: {error}") from error
        yield pixels


def _plain(path: Path, header: Any, shape: tuple[int, ...]) -> Array:
    """The usual 16-bit pixels are read in place, which saves parsing the header a second time."""
    opening = _PIXEL_ELEMENT.get(header.file_meta.TransferSyntaxUID)
    if opening and hasattr(header, "pixels_at") and header.BitsAllocated == 16:
        opening += (2 * prod(shape)).to_bytes(4, "little")
        with path.open("rb") as file:
            file.seek(header.pixels_at)
            if file.read(len(opening)) == opening:
                return np.fromfile(
                    file, "<i2" if header.PixelRepresentation else "<u2", prod(shape)
                )
    return _stored(pydicom.dcmread(path))


def _stored(dataset: Any) -> Array:
    """YBR stays YBR, and all 16 bits count, as they do in pixels that are read in place."""
    return pixel_array(dataset, raw=True, correct_unused_bits=False, allow_excess_frames=False)


def _shape(header: Any) -> tuple[int, ...]:
    sizes = header.get("NumberOfFrames") or 1, header.get("Rows") or 0, header.get("Columns") or 0
    shape = checked_shape([int(size) for size in sizes])
    return (*shape, 3) if header.get("SamplesPerPixel") == 3 else shape


def _decoded_apart(paths: list[Path], shapes: list[tuple[int, ...]]) -> Iterator[Array]:
    count = max(1, min(_MAX_CHILDREN, os.cpu_count() or 1, len(paths) // _FILES_A_CHILD))
    with ExitStack() as children:
        outputs = [children.enter_context(_child(paths[at::count])) for at in range(count)]
        for path, shape, output in zip(paths, shapes, cycle(outputs), strict=False):
            kind = output.read(_KIND_BYTES).decode()
            pixels = np.empty(shape if kind else 1, kind or "u1")
            if output.readinto(pixels.data.cast("B")) < pixels.nbytes:
                raise UnreadableError(
                    f"cannot decode the pixels of {path.name}: they are damaged, or their "
                    "compression is not supported"
                )
            yield pixels


@contextmanager
def _child(paths: list[Path]) -> Iterator[BufferedReader]:
    command = [sys.executable, "-P", "-m", __name__]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as child:
        assert child.stdin
        try:
            with child.stdin:
                child.stdin.write(json.dumps([str(path) for path in paths]).encode())
            yield cast(BufferedReader, child.stdout)
        finally:
            child.kill()


def _pixels(path: str) -> Array:
    dataset = pydicom.dcmread(path)
    syntax, shape = dataset.file_meta.TransferSyntaxUID, _shape(dataset)
    # The decoders make up the rest of a picture whose stream was cut short.
    if syntax in _END_MARKED and not all(_END_OF_IMAGE in x[-8:] for x in _streams(dataset)):
        raise EOFError
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        return _twelve_bit_jpeg(dataset).reshape(shape)
    return np.ascontiguousarray(_stored(dataset).reshape(shape))


def _streams(dataset: Any) -> Iterator[bytes]:
    return generate_frames(dataset.PixelData, number_of_frames=_shape(dataset)[0])


def _twelve_bit_jpeg(dataset: Any) -> Array:
    """pydicom leaves it to a decoder under the GPL."""
    from imagecodecs import jpeg8_decode

    frames = np.stack([jpeg8_decode(stream) for stream in _streams(dataset)])
    return (frames << 4).view(np.int16) >> 4 if dataset.PixelRepresentation else frames


def _serve() -> None:
    # The libraries print their complaints, which must not get among the pixels.
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        for path in json.load(sys.stdin):
            pixels = _pixels(path)
            output.write(pixels.dtype.str.encode() + pixels.tobytes())
            output.flush()


if __name__ == "__main__":
    _serve()
