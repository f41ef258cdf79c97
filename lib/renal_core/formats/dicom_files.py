"""Opening one DICOM file. pydicom reads a cut file as far as it goes, and only warns."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from isal import isal_zlib
from pydicom.filereader import data_element_generator
from pydicom.uid import DeflatedExplicitVRLittleEndian

from renal_core.errors import TooLargeError

MAX_INFLATED_BYTES = 1 << 30

#: The file meta information starts with its own length (PS3.10 7.1).
_META_LENGTH = slice(140, 144)
_MOST_META_BYTES = 4096
_CHUNK_BYTES = 1 << 14

# Its warnings quote values, such as patients' names. What matters of them is refused here.
warnings.filterwarnings("ignore", module="pydicom")


def read_header(path: Path) -> Any:
    """A file's dataset without its pixels. It notes where those start, and whether they end."""
    with path.open("rb") as file:
        deflated = _check_deflated(file)
        header: Any = pydicom.dcmread(file, stop_before_pixels=True)
        header.pixels_at = file.tell()
        header.has_pixels = deflated or _skip_element(file, header) <= path.stat().st_size
    return header


def read_dataset(path: Path) -> Any:
    with path.open("rb") as file:
        _check_deflated(file)
        return pydicom.dcmread(file)


def _skip_element(file: BinaryIO, header: Any) -> float:
    """Where the next element ends."""
    implicit_vr, little_endian = header.original_encoding
    try:
        next(data_element_generator(file, implicit_vr, little_endian, defer_size=1))
    except (StopIteration, EOFError):
        return float("inf")
    return file.tell()


def _check_deflated(file: BinaryIO) -> bool:
    """Whether the whole dataset is deflated. pydicom inflates it at once, even for its header."""
    start = file.read(_MOST_META_BYTES)
    end = _META_LENGTH.stop + int.from_bytes(start[_META_LENGTH], "little")
    deflated = start[128:132] == b"DICM" and DeflatedExplicitVRLittleEndian.encode() in start[:end]
    file.seek(end)
    stream, size = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS), 0
    while deflated and not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
        size += len(stream.decompress(chunk))
        if size > MAX_INFLATED_BYTES:
            raise TooLargeError(f"it inflates past the limit of {MAX_INFLATED_BYTES >> 30} GiB")
    file.seek(0)
    return deflated
