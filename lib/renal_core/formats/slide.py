"""Whole slides through OpenSlide, read on a grid of any resolution from the level that suits it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil, floor
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import openslide
from PIL import Image

from renal_core.errors import GeometryError, TooLargeError, UnreadableError
from renal_core.formats.tiff import check_whole, is_tiff
from renal_core.volume import Array

#: What microscopes give. A TIFF that states 72 dots an inch states nothing.
FINEST_UM, COARSEST_UM = 0.05, 10.0

#: Glass slides are 76 mm long, and the largest mounts 152 mm.
MAX_SIDE_MM = 160

#: A level whose pixels are at most this much wider than wanted is fine enough.
_LEVEL_TOLERANCE = 1.05

#: The side of what is decoded at a time, in the level's pixels.
_CHUNK = 2816

_WHITE = 255


class Slide:
    """An open slide. Threads may share one.

    On a grid of ``um_per_px``, pixel i spans i to i + 1 times that, from the slide's corner.
    """

    def __init__(self, path: Path, um_per_px: float | None = None) -> None:
        """``um_per_px`` is for a slide that states no resolution. Of DICOM, give any one file."""
        self.path = path
        if not path.is_file():
            raise UnreadableError(f"there is no file {path}")
        _check_file(path)
        with self._decoding():
            reader = openslide.OpenSlide(path)
        given = None if um_per_px is None else (um_per_px, um_per_px)
        self._adopt(reader, _stated_resolution(reader) or given)

    @classmethod
    def of_picture(cls, colours: Array, um_per_px: tuple[float, float]) -> Self:
        """A slide of one level, from (rows, columns, 3)."""
        slide = cls.__new__(cls)
        slide.path = Path("tile")
        slide._adopt(openslide.ImageSlide(Image.fromarray(colours)), um_per_px)
        return slide

    def _adopt(
        self, reader: openslide.AbstractSlide, um_per_px: tuple[float, float] | None
    ) -> None:
        if um_per_px is None:
            raise GeometryError(
                "the slide does not state its resolution; give it in µm a pixel (--um-per-px)"
            )
        if not _plausible(um_per_px):
            raise GeometryError(
                f"the resolution must be from {FINEST_UM} to {COARSEST_UM:g} µm a pixel, "
                f"not {um_per_px[0]:g} × {um_per_px[1]:g}"
            )
        self._reader = reader
        #: Width and height of the finest level, and of its pixels.
        self.size, self.um_per_px = reader.dimensions, um_per_px
        #: The corner of the scanned area, which QuPath counts from. Only some formats state one.
        self.scanned_from = tuple(
            int(reader.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"
        )
        width_mm, height_mm = self.grid_size(1000)
        if max(width_mm, height_mm) > MAX_SIDE_MM:
            raise TooLargeError(
                f"the slide is {width_mm} × {height_mm} mm; the limit is {MAX_SIDE_MM} mm a side"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def grid_size(self, um_per_px: float = 1.0) -> tuple[int, int]:
        """Width and height on a grid."""
        width, height = np.rint(np.multiply(self.size, self.um_per_px) / um_per_px).clip(1)
        return int(width), int(height)

    def level_for(self, um_per_px: float) -> int:
        """The coarsest level that is fine enough for a grid."""
        shrink = _LEVEL_TOLERANCE * um_per_px / max(self.um_per_px)
        levels = enumerate(self._reader.level_downsamples)
        return max((level for level, own in levels if own <= shrink), default=0)

    def read(self, left: int, top: int, width: int, height: int, um_per_px: float = 1.0) -> Array:
        """The colours (height, width, 3) of a box on a grid; white outside the slide."""
        level = self.level_for(um_per_px)
        step = um_per_px / np.multiply(self.um_per_px, self._reader.level_downsamples[level])
        chunk = max(int(_CHUNK / step.max()), 1)
        right, bottom = np.minimum((left + width, top + height), self.grid_size(um_per_px)).tolist()
        colours = np.full((height, width, 3), _WHITE, np.uint8)
        for y in range(max(top, 0), bottom, chunk):
            for x in range(max(left, 0), right, chunk):
                size = min(chunk, right - x), min(chunk, bottom - y)
                part = colours[y - top :, x - left :][: size[1], : size[0]]
                part[:] = self._resampled(level, step, np.array([x, y]), size)
        return colours

    def _resampled(self, level: int, step: Array, corner: Array, size: tuple[int, int]) -> Array:
        """Whole pixels are averaged, and the rest interpolated, both in step with the slide's
        corner. So a pixel's value does not depend on the box that it is read in."""
        limit = np.array(self._reader.level_dimensions[level])
        bins = np.clip(floor(step.min() + 0.25), 1, limit)
        first = (np.floor(corner * step / bins) - 1).clip(0, limit // bins - 1)
        count = np.minimum(np.ceil((corner + size) * step / bins) + 1, limit // bins) - first
        colours = self._decoded(level, first * bins, count * bins)
        colours = cv2.resize(colours, count.astype(int).tolist(), interpolation=cv2.INTER_AREA)
        matrix = np.c_[np.diag(step / bins), (corner + 0.5) * step / bins - 0.5 - first]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(colours, matrix, size, None, flags, cv2.BORDER_REPLICATE)

    def _decoded(self, level: int, corner: Array, size: Array) -> Array:
        x, y = (round(at) for at in corner * self._reader.level_downsamples[level])
        with self._decoding():
            region = self._reader.read_region((x, y), level, (ceil(size[0]), ceil(size[1])))
        pixels = np.asarray(region)
        colours = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        if not pixels[..., 3].all():  # Scanners leave out glass.
            colours[pixels[..., 3] == 0] = _WHITE
        return colours

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except openslide.OpenSlideUnsupportedFormatError as error:
            raise UnreadableError(
                "it is cut short, or is not a slide in a format that OpenSlide reads, "
                "such as SVS, tiled TIFF or DICOM"
            ) from error
        except openslide.OpenSlideError as error:
            raise UnreadableError(f"the slide is damaged: {error}") from error


def _check_file(path: Path) -> None:
    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    if is_tiff(path):
        check_whole(path)
    elif path.suffix.lower() != ".vms" and openslide.OpenSlide.detect_format(path) == "hamamatsu":
        # OpenSlide goes by the content, and would open whatever files an upload lists.
        raise UnreadableError("its pixels are in other files; name it .vms")


def _stated_resolution(reader: openslide.AbstractSlide) -> tuple[float, float] | None:
    names = openslide.PROPERTY_NAME_MPP_X, openslide.PROPERTY_NAME_MPP_Y
    across, down = (float(reader.properties.get(name, "nan")) for name in names)
    return (across, down) if _plausible((across, down)) else None


def _plausible(um_per_px: tuple[float, float]) -> bool:
    return all(FINEST_UM <= side <= COARSEST_UM for side in um_per_px)
