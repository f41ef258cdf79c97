"""Resampling along a volume's own axes, as three small matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from renal_core.volume import Array, Box, Volume

#: Source voxels converted to floats at a time; it keeps the work in cache and memory flat.
_CHUNK_VOXELS = 1 << 19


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
    weights, box = zip(
        *map(_axis_weights, array.shape, lattice.origin, lattice.step, lattice.shape), strict=True
    )
    source = array[box]
    planes = np.empty((len(source), *lattice.shape[1:]), np.float32)
    count = max(1, _CHUNK_VOXELS // source[0].size)
    for start in range(0, len(source), count):
        chunk = source[start : start + count].astype(np.float32, order="C")
        if window:
            chunk.clip(*window, out=chunk)
            if source.dtype.kind == "f":
                chunk[np.isnan(chunk)] = window[0]
        np.matmul(weights[1] @ chunk, weights[2].T, out=planes[start : start + count])
    return np.asarray(weights[0] @ planes.reshape(len(planes), -1)).reshape(lattice.shape)


def nearest(array: Array, lattice: Lattice) -> Array:
    """Sample a label, repeating its edges."""
    indices = (
        np.floor(origin + by * np.arange(count) + 0.5).astype(int).clip(0, size - 1)
        for origin, by, count, size in zip(
            lattice.origin, lattice.step, lattice.shape, array.shape, strict=True
        )
    )
    return np.ascontiguousarray(array[np.ix_(*indices)])


def _axis_weights(size: int, origin: float, step: float, count: int) -> tuple[Array, slice]:
    """Each source voxel's share in each sample, and the range of voxels that have one."""
    centres = np.clip(origin + step * np.arange(count), 0, size - 1)
    reach = (max(step, 1.0) + 1) / 2
    used = slice(max(int(centres[0] - reach), 0), min(int(centres[-1] + reach) + 1, size))
    overlap = np.clip(reach - np.abs(np.arange(used.start, used.stop) - centres[:, None]), 0, 1)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32), used
