"""Checking a TIFF file, for pictures, slides and masks alike."""

from __future__ import annotations

import logging
import struct
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from renal_core.errors import UnreadableError

# What it would print about a damaged file is in our refusal.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_tiled(path: Path) -> bool:
    """Whether it is stored as whole slides are. False if it is damaged."""
    try:
        with tifffile.TiffFile(path) as file:
            return bool(file.pages.first.is_tiled)
    except Exception:  # Reading it as a picture will name the cause.
        return False


def check_whole(path: Path) -> None:
    """Decoders notice a cut only in the part that they read, and some then leave it blank."""
    try:
        with tifffile.TiffFile(path) as tiff:
            # Hamamatsu bends the format. Its directories come last, so a cut file does not open.
            whole = tiff.is_ndpi or (
                all(_is_within(page, tiff.filehandle.size) for page in tiff.pages) and _ends(tiff)
            )
    except Exception:  # tifffile raises many kinds for a broken file.
        whole = False
    if not whole:
        raise UnreadableError("the TIFF file is cut short or damaged")


def _is_within(page: Any, size: int) -> bool:
    ends = np.add(page.dataoffsets, page.databytecounts)
    return bool(len(ends) >= prod(page.chunked) and ends.max() <= size)


def _ends(tiff: Any) -> bool:
    """Whether the last page that could be read says that it is the last."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    following = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    return following == (0,)
