"""The network's probabilities anywhere on a slide, blended from overlapping windows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from cachetools import LRUCache

from renal_core.formats.slide import Slide
from renal_core.models.pas import UM_PER_PX
from renal_core.volume import Array
from renal_infers.segmenter import Segmenter
from renal_infers.tissue import Tissue

#: A window is at most a block and this margin, in µm. Both are whole numbers of the network's
#: stride, so that it meets the tissue in the same phase in every window.
BLOCK, _MARGIN = 1024, 128

#: The Gaussian's standard deviation, as a share of the window.
_SIGMA = 1 / 8

#: Enough for three rows of tissue 40 mm wide. Wider tissue costs time, and no more memory.
_WINDOWS_KEPT = 128


class Windows:
    """Places are (x, y) in the network's pixels, from the slide's corner."""

    def __init__(
        self, segmenter: Segmenter, slide: Slide, tissue: Tissue, outputs: Sequence[int]
    ) -> None:
        self._segmenter, self._slide, self._tissue = segmenter, slide, tissue
        self.outputs = list(outputs)
        self.block = round(BLOCK / 1000 / segmenter.model.segmenter.spacing_mm[1])
        self.um_per_px = BLOCK / self.block
        self._margin = round(_MARGIN / self.um_per_px)
        self._kept: LRUCache[tuple[int, int], tuple[Array, Array]] = LRUCache(_WINDOWS_KEPT)

    def probabilities(self, corner: Array, size: Array) -> dict[int, Array]:
        """Each output's, for a box. They are 0 far from tissue."""
        sums = np.zeros((len(self.outputs), *size[::-1]), np.float32)
        total = np.full(size[::-1], 1e-20, np.float32)
        first = (corner - self._margin) // self.block
        last = (corner + size - 1 + self._margin) // self.block
        for row, column in product(range(first[1], last[1] + 1), range(first[0], last[0] + 1)):
            if not self._tissue.any_in(np.array([column, row]) * BLOCK, BLOCK):
                continue
            origin, window = self._window(column, row)
            start = np.maximum(corner, origin)
            stop = np.minimum(corner + size, origin + window.shape[:0:-1]).clip(start)
            own, wanted = box(start - origin, stop - origin), box(start - corner, stop - corner)
            weights = np.outer(_bell(window.shape[1])[own[0]], _bell(window.shape[2])[own[1]])
            sums[:, *wanted] += window[:, *own] * weights
            total[wanted] += weights
        return dict(zip(self.outputs, sums / (255 * total), strict=True))

    def _window(self, column: int, row: int) -> tuple[Array, Array]:
        """Its corner, and its probabilities from 0 to 255."""
        if (column, row) not in self._kept:
            start, stop = self._around_tissue(np.array([column, row]) * BLOCK)
            self._kept[column, row] = start // _MARGIN * self._margin, self._predicted(start, stop)
        return self._kept[column, row]

    def _around_tissue(self, corner: Array) -> tuple[Array, Array]:
        """A window leaves out the glass at the sides of its block. In µm."""
        cells = corner + np.array(list(product(range(0, BLOCK, _MARGIN), repeat=2)))
        filled = cells[[self._tissue.any_in(cell, _MARGIN) for cell in cells]]
        return filled.min(axis=0) - _MARGIN, filled.max(axis=0) + 2 * _MARGIN

    def _predicted(self, start: Array, stop: Array) -> Array:
        """Tissue is mirrored past the slide's edge, which completes a structure cut by it."""
        first, last = start.clip(0), np.minimum(stop, self._slide.grid_size(UM_PER_PX))
        (x, y), (width, height) = first.tolist(), (last - first).tolist()
        colours = self._slide.read(x, y, width, height, UM_PER_PX)
        (left, top), (right, bottom) = first - start, stop - last
        colours = cv2.copyMakeBorder(colours, top, bottom, left, right, cv2.BORDER_REFLECT)
        size = np.rint((stop - start) / self.um_per_px).astype(int).tolist()
        seen = cv2.resize(colours, size, interpolation=cv2.INTER_AREA)
        found = self._segmenter.predict(self._segmenter.model.segmenter, seen[None])
        return np.asarray(255 * found[self.outputs, 0] + 0.5).astype(np.uint8)


def _bell(count: int) -> Array:
    places = np.linspace(-0.5, 0.5, count, dtype=np.float32)
    return np.asarray(np.exp(-0.5 * (places / _SIGMA) ** 2))


def box(start: Array, stop: Array) -> tuple[slice, slice]:
    """The rows and columns between two (x, y)."""
    return slice(start[1], stop[1]), slice(start[0], stop[0])
