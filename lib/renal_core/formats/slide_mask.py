"""A slide's label as a pyramidal TIFF whose finest level has the slide's own size."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from isal import isal_zlib

from renal_core.errors import RenalError, TooLargeError, UnreadableError
from renal_core.files import replacing
from renal_core.formats.tiff import check_whole, is_tiff
from renal_core.labels import Pas
from renal_core.models.pas import UM_PER_PX
from renal_core.volume import Array

FORMAT_VERSION = 1

_TILE = 512
_UM_PER_CM = 10_000
_UM_PER_UNIT: dict[int, int] = {
    tifffile.RESUNIT.CENTIMETER: _UM_PER_CM,
    tifffile.RESUNIT.INCH: 25_400,
}

#: A file that states a coarser pixel than this holds a printer's default, not a scale.
_COARSEST_UM = 32.0
_MAX_SIDE_PX, _MAX_TILE_PX = 1_000_000, 8192


class SpooledLabel:
    """A label on the model's grid, kept compressed in a file as square blocks. The rest is 0."""

    def __init__(self, file: IO[bytes], block: int) -> None:
        self._file, self._block = file, block
        self._places: dict[tuple[int, int], tuple[int, int, tuple[int, ...]]] = {}
        self._pixels = lru_cache(maxsize=8)(self._read)

    def add(self, left: int, top: int, label: Array) -> None:
        if label.any():
            packed = isal_zlib.compress(np.ascontiguousarray(label).data, 1)
            key = top // self._block, left // self._block
            self._places[key] = self._file.seek(0, 2), len(packed), label.shape
            self._file.write(packed)

    def sample(self, rows: Array, columns: Array) -> Array | None:
        """The values at ascending indices, or None if all are 0."""
        result = None
        for row in range(rows[0] // self._block, rows[-1] // self._block + 1):
            for column in range(columns[0] // self._block, columns[-1] // self._block + 1):
                if (row, column) not in self._places:
                    continue
                pixels = self._pixels(row, column)
                down, ys = within(rows - row * self._block, pixels.shape[0])
                across, xs = within(columns - column * self._block, pixels.shape[1])
                if ys.size and xs.size and pixels[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1].any():
                    if result is None:
                        result = np.zeros((len(rows), len(columns)), np.uint8)
                    # Columns are picked once for each row, since rows repeat and copy quickly.
                    distinct, repeats = np.unique(ys, return_inverse=True)
                    result[down, across] = pixels[distinct].take(xs, axis=1)[repeats]
        return result

    def _read(self, row: int, column: int) -> Array:
        offset, length, shape = self._places[row, column]
        self._file.seek(offset)
        return np.frombuffer(isal_zlib.decompress(self._file.read(length)), np.uint8).reshape(shape)


def grid_indices(count: int, um_per_px: float, start_um: float = 0) -> Array:
    """For each of a row of pixels, the pixel of the model's grid that holds its centre."""
    return ((start_um + (np.arange(count) + 0.5) * um_per_px) / UM_PER_PX).astype(np.intp)


def write_slide_mask(
    path: Path,
    label: SpooledLabel,
    size: tuple[int, int],
    um_per_px: tuple[float, float],
    notes: dict[str, Any],
) -> None:
    """Each level halves the last. ``notes`` come back from ``SlideMask``."""
    names = {kind.name: kind.value for kind in Pas}
    description = json.dumps({"renal_mask_version": FORMAT_VERSION, "labels": names} | notes)
    levels = [np.array(size)]
    while levels[-1].max() > _TILE and levels[-1].min() > 1:
        levels.append(levels[-1] // 2)
    with replacing(path) as partial, tifffile.TiffWriter(partial, bigtiff=True) as tiff:
        for level, (width, height) in enumerate(levels):
            across, down = np.multiply(um_per_px, size) / (width, height)
            tiff.write(
                _encoded(label, grid_indices(height, down), grid_indices(width, across)),
                shape=(height, width),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                # ASAP knows Deflate only under this older number.
                compression=tifffile.COMPRESSION.DEFLATE,
                photometric="minisblack",
                subfiletype=int(level > 0),
                resolution=(_UM_PER_CM / across, _UM_PER_CM / down),
                resolutionunit="centimeter",
                description=None if level else description,
                software="Renal",
                metadata=None,
            )


def is_slide_mask(path: Path) -> bool:
    """Whether a file is a tiled TIFF with one whole number a pixel."""
    with suppress(RenalError, OSError), SlideMask(path):
        return True
    return False


class SlideMask:
    """A mask of ours, or another program's with the same values. A context manager."""

    def __init__(self, path: Path) -> None:
        if not is_tiff(path):
            raise UnreadableError("it is not a TIFF file")
        check_whole(path)
        self._tiff = tifffile.TiffFile(path)
        pages = self._tiff.pages
        if not (pages and _holds_a_label(pages.first)):
            self._tiff.close()
            raise UnreadableError("it is not a tiled TIFF with one 8-bit value a pixel")
        self._finest = pages.first
        self.size = self._finest.imagewidth, self._finest.imagelength

    def __enter__(self) -> SlideMask:
        return self

    def __exit__(self, *_: object) -> None:
        self._tiff.close()

    @property
    def notes(self) -> dict[str, Any]:
        """Empty for another program's mask."""
        if not self._finest.description.startswith('{"renal_mask_version"'):
            return {}
        notes: dict[str, Any] = json.loads(self._finest.description)
        if notes["renal_mask_version"] > FORMAT_VERSION:
            raise UnreadableError("the mask was written by a later release; upgrade Renal")
        return notes

    @property
    def um_per_px(self) -> tuple[float, float] | None:
        unit = _UM_PER_UNIT.get(self._finest.resolutionunit)
        across, down = self._finest.resolution
        if not unit or unit > _COARSEST_UM * min(across, down):
            return None
        return unit / across, unit / down

    def level(self, width: float) -> tuple[tuple[int, int], Iterator[tuple[int, int, Array]]]:
        """The size of the coarsest level that is at least so wide, or else of the finest.

        With it come the left, top and pixels of each of its tiles that holds anything.
        """
        page = self._finest
        for other in (each.aspage() for each in self._tiff.pages):
            if _holds_a_label(other) and width <= other.imagewidth < page.imagewidth:
                page = other
        if max(page.shape) > _MAX_SIDE_PX or max(page.chunks) > _MAX_TILE_PX:
            raise TooLargeError(
                f"the limits of a mask are {_MAX_SIDE_PX:,} px a side and {_MAX_TILE_PX} px a tile"
            )
        return (page.imagewidth, page.imagelength), _tiles(page)


def _holds_a_label(page: tifffile.TiffPage) -> bool:
    return page.is_tiled and page.ndim == 2 and page.dtype in (np.uint8, bool)


def _tiles(page: tifffile.TiffPage) -> Iterator[tuple[int, int, Array]]:
    try:
        for pixels, (_, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=1 << 24):
            if pixels is not None and pixels.any():
                inside = pixels[0, : page.imagelength - top, : page.imagewidth - left, 0]
                yield left, top, np.ascontiguousarray(inside, np.uint8)
    except (ValueError, RuntimeError) as error:
        raise UnreadableError(f"the mask is damaged: {error}") from error


def _encoded(label: SpooledLabel, rows: Array, columns: Array) -> Iterator[bytes]:
    empty = zlib.compress(bytes(_TILE * _TILE), 9)
    for top in range(0, len(rows), _TILE):
        for left in range(0, len(columns), _TILE):
            tile = label.sample(rows[top : top + _TILE], columns[left : left + _TILE])
            if tile is not None and tile.shape != (_TILE, _TILE):
                tile = np.pad(tile, [(0, _TILE - side) for side in tile.shape])
            yield empty if tile is None else isal_zlib.compress(tile.data, 1)


def within(indices: Array, size: int) -> tuple[slice, Array]:
    """Where ascending indices lie from 0 to below ``size``, and those indices."""
    part = slice(*np.searchsorted(indices, (0, size)))
    return part, indices[part]
