"""What the ultrasound network sees of a frame: the fan alone, small, and evenly lit.

Training and inference share all of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from renal_core.models.us import GRID
from renal_core.resample import Lattice
from renal_core.volume import Array

#: The rows and columns of a fitted frame: two of each for a cell of the network.
FITTED = (2 * GRID[0], 2 * GRID[1])

#: The fan is looked for in about this many rows. Text and scales are thinner than the brush there.
_GLANCE_ROWS = 96
_BRUSH = np.ones((5, 5), np.uint8)

#: A fan is brighter than the screen behind it by more than this.
_ABOVE_SCREEN = 4

#: A banner or a menu fills more of its box than this, and a part of a fan less.
_PANEL_FILL = 0.9

#: Of the mean brightness: differences among darker greys than this are not made much of.
_DARKNESS = 0.25


def grey(frame: Array) -> Array:
    """A frame of any depth, or in colour, as uint8 brightness."""
    if frame.ndim == 3:
        return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    if frame.dtype == np.uint8:
        return frame
    values = np.nan_to_num(frame.astype(np.float32), posinf=0, neginf=0)
    return np.asarray(cv2.normalize(values, values, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))


@dataclass(frozen=True)
class View:
    """The part of a frame that holds the fan, and its place in the fitted frame."""

    box: tuple[slice, slice]
    place: tuple[slice, slice]
    black: int
    """The grey of the screen behind the fan, if any shows. Video often has it at 16."""

    @classmethod
    def of(cls, frame: Array) -> View:
        skip = max(len(frame) // _GLANCE_ROWS, 1)
        glance = np.ascontiguousarray(frame[::skip, ::skip])
        dark, less_dark = np.percentile(glance, (5, 12)).astype(int).tolist()
        box = _fan_box(glance > dark + _ABOVE_SCREEN, skip, frame.shape)
        sizes = np.array(frame[box].shape)
        rows, columns = np.rint(sizes * np.min(FITTED / sizes)).clip(1).astype(int).tolist()
        left = (FITTED[1] - columns) // 2
        return cls(box, (slice(0, rows), slice(left, left + columns)), dark * (dark == less_dark))

    def fit(self, frame: Array) -> Array:
        return np.asarray(np.maximum(self.shrink(frame), self.black) - np.uint8(self.black))

    def shrink(self, frame: Array) -> Array:
        fitted = np.zeros(FITTED, np.uint8)
        size = fitted[self.place].shape[::-1]
        fitted[self.place] = cv2.resize(frame[self.box], size, interpolation=cv2.INTER_AREA)
        return fitted

    def restore(self, cells: Array) -> Array:
        """Values on the network's grid, at each pixel of the box."""
        rows, columns = (part.stop - part.start for part in self.box)
        pixels = cv2.resize(cells, FITTED[::-1], interpolation=cv2.INTER_CUBIC)
        return cv2.resize(pixels[self.place], (columns, rows))

    def lattice(self, frame: int) -> Lattice:
        """The network's cells, in the indices of a clip."""
        box, place = (np.array([(p.start, p.stop) for p in b]).T for b in (self.box, self.place))
        pixel = (box[1] - box[0]) / (place[1] - place[0])
        first = box[0] + (1 - place[0]) * pixel - 0.5
        return Lattice(np.array([frame, *first]), np.array([1, *2 * pixel]), (1, *GRID))


def planes(fitted: Array) -> Array:
    """(*GRID, 5), about 0 to 255, and the same under any gain.

    Four planes hold each pixel's contrast with its surroundings, so that a kidney in a shadow
    looks like one in the light. The fifth holds the brightness.
    """
    image = fitted.astype(np.float32)
    lit = (fitted > 0).astype(np.float32)
    image *= max(float(lit.sum()), 1) / max(float(image.sum()), 1)
    around = _spread(image) / (_spread(lit) + 1e-3)
    contrast = cv2.log((image + _DARKNESS) / (around + _DARKNESS)) * lit
    cells = contrast.reshape(GRID[0], 2, GRID[1], 2).transpose(0, 2, 1, 3).reshape(*GRID, 4)
    brightness = np.sqrt(cv2.resize(image, GRID[::-1], interpolation=cv2.INTER_AREA))
    return np.dstack([127.5 + 400 * cells, 160 * brightness])


def _spread(image: Array) -> Array:
    return cv2.blur(cv2.blur(image, (21, 21)), (21, 21))


def _fan_box(lit: Array, skip: int, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Around the largest lit area and any that a shadow has cut off it; else the whole frame."""
    solid = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, _BRUSH, borderValue=[0])
    pieces = cv2.connectedComponentsWithStats(solid, connectivity=4)[2][1:]
    if not len(pieces):
        return slice(0, shape[0]), slice(0, shape[1])
    _, _, width, height, area = pieces.T
    cut_off = (area >= area.max() / 3) & (area < _PANEL_FILL * width * height)
    left, top, width, height, _ = pieces[cut_off | (area == area.max())].T
    rows, columns = (
        slice(int(start.min()) * skip, min(int((start + extent).max()) * skip, size))
        for start, extent, size in zip((top, left), (height, width), shape, strict=True)
    )
    return rows, columns
