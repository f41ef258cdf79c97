"""Which parts of a slide to annotate next."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from renal_core.volume import Array

#: Above what rounding leaves in a window of zeros.
_NO_TISSUE = 1e-8


@dataclass(frozen=True)
class Proposal:
    region: tuple[int, int, int, int]
    """Left, top, width and height, in pixels of the slide's finest level."""
    uncertainty: float


@dataclass(frozen=True, eq=False)
class DoubtMap:
    cells: Array
    """The model's doubt in each cell of a grid from the slide's corner; 0 without tissue."""
    cell_px: Array
    """A cell's width and height in the slide's pixels."""
    size: Array
    """The slide's width and height."""

    def shuffled(self) -> DoubtMap:
        """With the same tissue, and doubt at random."""
        noise = np.random.default_rng().random(self.cells.shape)
        return replace(self, cells=(self.cells > 0) * noise)

    def propose(
        self, size: Iterable[float], count: int, taken: Iterable[tuple[int, int, int, int]] = ()
    ) -> list[Proposal]:
        """The most doubtful regions of a size, which overlap neither each other nor ``taken``."""
        extent = np.clip([*size], 1, self.size).astype(int)
        span = np.minimum(np.ceil(extent / self.cell_px), self.cells.shape[::-1]).astype(int)
        across, down = ((self.size - extent) // self.cell_px).astype(int) + 1
        worth = _window_means(self.cells, *span)[:down, :across]
        lefts, tops = (
            (np.arange(n) * cell).astype(int)
            for n, cell in zip(worth.shape[::-1], self.cell_px, strict=True)
        )

        def take(left: int, top: int, width: int, height: int) -> None:
            rows = np.searchsorted(tops, (top - extent[1] + 1, top + height))
            columns = np.searchsorted(lefts, (left - extent[0] + 1, left + width))
            worth[slice(*rows), slice(*columns)] = 0

        for region in taken:
            take(*region)
        proposals: list[Proposal] = []
        while len(proposals) < count and worth.max() > _NO_TISSUE:
            row, column = np.unravel_index(worth.argmax(), worth.shape)
            region = int(lefts[column]), int(tops[row]), int(extent[0]), int(extent[1])
            proposals.append(Proposal(region, round(float(worth[row, column]), 4)))
            take(*region)
        return proposals


def _window_means(cells: Array, width: int, height: int) -> Array:
    sums = np.pad(cells.cumsum(0, np.float64).cumsum(1), ((1, 0), (1, 0)))
    rows = sums[height:] - sums[:-height]
    return np.asarray((rows[:, width:] - rows[:, :-width]) / (width * height))
