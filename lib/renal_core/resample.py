"""Resampling along a volume's own axes, as a product with a banded matrix along each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor

import numpy as np

from renal_core.volume import Array, Box, Volume

#: About how many voxels or samples along each axis are worked on at a time. It leaves out the
#: matrices' zeros, and keeps the work in cache and memory flat.
_BAND = (8, 16, 48)

#: Some samples along an axis, the voxels that they draw on, and each voxel's share in each sample.
type _Band = tuple[slice, slice, Array]


@dataclass(frozen=True, eq=False)
class Lattice:
    """Evenly spaced sample points, in the fractional indices of a source array."""

    origin: Array
    step: Array
    shape: tuple[int, ...]

    @classmethod
    def covering(cls, box: Box, step: Array, *, multiple: Sequence[int] = (1, 1, 1)) -> Lattice:
        """Centred on a box and covering it, with each size a multiple of the one given."""
        start, stop = np.array([(part.start, part.stop) for part in box]).T
        count = np.ceil((stop - start) / step / multiple - 1e-3).clip(1) * multiple
        origin = (start + stop - 1 - (count - 1) * step) / 2
        return cls(origin, step, tuple(count.astype(int).tolist()))

    def inverse(self, box: Box) -> Lattice:
        """The source's voxels within a box, as points in an array sampled on this lattice."""
        start = np.array([part.start for part in box])
        shape = tuple(part.stop - part.start for part in box)
        return Lattice((start - self.origin) / self.step, 1 / self.step, shape)

    def affine(self, source: Volume) -> Array:
        """The affine of an array sampled on this lattice."""
        scale = np.diag([*self.step, 1.0])
        scale[:3, 3] = self.origin
        return np.asarray(source.affine @ scale)


def resample(array: Array, lattice: Lattice, *, window: tuple[float, float] | None = None) -> Array:
    """Sample an array as float32, repeating its edges and clipping to a window beforehand.

    Coarser lattices average over each sample's extent; finer ones interpolate linearly.
    """
    levels, rows, columns = map(
        _bands, array.shape, lattice.origin, lattice.step, lattice.shape, _BAND
    )
    first, last = columns[0][1].start, columns[-1][1].stop
    result = np.empty(lattice.shape, np.float32)
    for levels_out, levels_in, level_shares in levels:
        slab = array[levels_in, :, first:last]
        planes = np.empty((len(slab), lattice.shape[1], last - first), np.float32)
        for samples, voxels, shares in rows:
            np.matmul(shares, _floats(slab[:, voxels], window), out=planes[:, samples])
        lines = (level_shares @ planes.reshape(len(slab), -1)).reshape(-1, last - first)
        done = result[levels_out].reshape(len(lines), -1)
        for samples, voxels, shares in columns:
            part = lines[:, voxels.start - first : voxels.stop - first]
            np.matmul(part, shares.T, out=done[:, samples])
    return result


def nearest(array: Array, lattice: Lattice) -> Array:
    """Sample a label, repeating its edges."""
    indices = (
        np.floor(origin + by * np.arange(count) + 0.5).astype(int).clip(0, size - 1)
        for origin, by, count, size in zip(
            lattice.origin, lattice.step, lattice.shape, array.shape, strict=True
        )
    )
    return np.ascontiguousarray(array[np.ix_(*indices)])


def _floats(part: Array, window: tuple[float, float] | None) -> Array:
    """A missing value counts as the window's lowest."""
    values = part.astype(np.float32, order="C")
    if window:
        values.clip(*window, out=values)
        if part.dtype.kind == "f":
            values[np.isnan(values)] = window[0]
    return values


def _bands(size: int, origin: float, step: float, count: int, width: int) -> list[_Band]:
    extent = max(step, 1.0)
    reach, each = (extent + 1) / 2, ceil(width / extent)
    centres = np.clip(origin + step * np.arange(count), 0, size - 1)
    bands = []
    for start in range(0, count, each):
        own = centres[start : start + each, None]
        used = slice(max(floor(own[0, 0] - reach) + 1, 0), min(ceil(own[-1, 0] + reach), size))
        overlap = np.clip(reach - np.abs(np.arange(used.start, used.stop) - own), 0, 1)
        shares = (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)
        bands.append((slice(start, start + each), used, shares))
    return bands
