"""Where on a slide there is tissue."""

from __future__ import annotations

from math import sqrt

import cv2
import numpy as np

from renal_core.errors import GeometryError
from renal_core.formats.slide import Slide
from renal_core.pictures import Region
from renal_core.volume import Array

#: The mask of a tile, all of which is worked on.
EVERYWHERE = np.ones((1, 1), bool)

#: The mask's resolution, unless that would give it more than so many pixels.
_MASK_UM, _MASK_PIXELS = 8.0, 12_000_000

#: Tissue is this much more magenta than the glass, or else is faded but darker and grainy.
_MAGENTA, _DARKER, _GRAIN = 8, 12, 3

#: Narrower gaps and smaller holes are lumina; smaller specks are dirt.
_GAP_UM, _HOLE_MM2, _SPECK_MM2 = 56.0, 0.1, 0.01


def find_tissue(slide: Slide) -> Array:
    """A coarse mask that spans the slide."""
    width, height = slide.grid_size()
    um_per_px = max(_MASK_UM, sqrt(width * height / _MASK_PIXELS))
    stained = _stained(slide.read(0, 0, *slide.grid_size(um_per_px), um_per_px))
    side = 2 * round(_GAP_UM / um_per_px / 2) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    closed = cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_CLOSE, disc)
    # On a small tile, the glass beside the tissue is no hole, and all of it is no speck.
    hole, speck = (
        min(1e6 * mm2 / um_per_px**2, closed.size / 20) for mm2 in (_HOLE_MM2, _SPECK_MM2)
    )
    return _without_small(~_without_small(closed == 0, hole), speck)


def _stained(colours: Array) -> Array:
    red, green, blue = cv2.split(colours)
    magenta = cv2.addWeighted(red, 0.5, blue, 0.5, 0).astype(np.int16) - green
    # Pure white is what the scanner left out.
    lit = (green > 200) & (green < 255)
    white = int(np.percentile(green[lit], 95)) if lit.any() else 255
    glass = lit & (green >= white - 3)
    tint = min(int(np.median(magenta[glass])), 2 * _MAGENTA) if glass.any() else 0
    grain = cv2.medianBlur(cv2.absdiff(green, cv2.blur(green, (3, 3))), 7)
    faded = (grain >= _GRAIN) & (green < white - _DARKER)
    return np.asarray((cv2.medianBlur(magenta, 3) > max(tint, 0) + _MAGENTA) | faded)


def _without_small(mask: Array, pixels: float) -> Array:
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(
        mask & (statistics[:, cv2.CC_STAT_AREA] >= pixels)[np.asarray(numbers, np.int32)]
    )


class Tissue:
    """The part of a slide to work on: a mask of any resolution, within a region.

    Places are in µm from the slide's corner.
    """

    def __init__(self, slide: Slide, mask: Array, region: Region | None = None) -> None:
        self._mask, self._size = mask, np.array(slide.grid_size())
        corners = np.array([(0, 0), self._size])
        if region:
            corners = np.rint(np.reshape(region, (2, 2)).cumsum(axis=0) * slide.um_per_px)
        #: The (x, y) of the region's first pixel, and of that past its last.
        self.start, self.stop = corners.clip(0, self._size).astype(int)
        if (self.stop <= self.start).any():
            raise GeometryError(
                f"the region {region} holds nothing of the slide, which is "
                f"{slide.size[0]} × {slide.size[1]} pixels"
            )

    def any_in(self, corner: Array, side: int) -> bool:
        start, stop = np.maximum(corner, self.start), np.minimum(corner + side, self.stop)
        left, right = self._indices(np.array([start[0], stop[0] - 1e-3]), 0)
        top, bottom = self._indices(np.array([start[1], stop[1] - 1e-3]), 1)
        return bool((start < stop).all() and self._mask[top : bottom + 1, left : right + 1].any())

    def at(self, corner: Array, size: Array, um_per_px: float = 1.0) -> Array:
        """The mask for a box of pixels on a grid."""
        x, y = ((corner[axis] + np.arange(size[axis]) + 0.5) * um_per_px for axis in (0, 1))
        columns, rows = self._indices(x, 0), self._indices(y, 1)
        near = self._mask[:, columns[0] : columns[-1] + 1]
        inside = near[rows].take(columns - columns[0], axis=1) != 0
        inside[(y < self.start[1]) | (y >= self.stop[1])] = False
        inside[:, (x < self.start[0]) | (x >= self.stop[0])] = False
        return np.asarray(inside)

    def _indices(self, places: Array, axis: int) -> Array:
        count = self._mask.shape[1 - axis]
        return np.asarray((places * (count / self._size[axis])).astype(int).clip(0, count - 1))
