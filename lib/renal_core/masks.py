"""Connected pieces of masks, and other small operations on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cc3d
import numpy as np

from renal_core.volume import Array, Box, Volume


@dataclass(frozen=True, eq=False)
class Piece:
    """One connected piece of a mask."""

    box: Box
    """Its place in the array that it came from."""
    mask: Volume
    """Boolean, cropped to the box."""
    voxels: int

    @property
    def volume_ml(self) -> float:
        return self.voxels * self.mask.voxel_ml

    @cached_property
    def points_mm(self) -> Array:
        return points_mm(self.mask)


def pieces(mask: Volume) -> list[Piece]:
    """The pieces of a boolean mask, largest first. Voxels that share a corner are connected."""
    numbered, count = cc3d.connected_components(np.ascontiguousarray(mask.array), return_N=True)
    # Sizes and boxes come from the runs, which are far fewer than the voxels.
    starts, lengths = _runs(mask.array)
    numbers = numbered[tuple(starts)].astype(int) - 1
    first, last = np.full((3, count), max(mask.shape)), np.zeros((3, count), int)
    for axis, ends in enumerate((starts[0], starts[1], starts[2] + lengths - 1)):
        np.minimum.at(first[axis], numbers, starts[axis])
        np.maximum.at(last[axis], numbers, ends)
    voxels, found = np.bincount(numbers, lengths), []
    for number in np.argsort(-voxels, kind="stable").tolist():
        box = tuple(map(slice, first[:, number].tolist(), (last[:, number] + 1).tolist()))
        affine = mask.affine.copy()
        affine[:3, 3] = mask.to_mm(first[:, number])
        own = Volume(numbered[box] == number + 1, affine, calibrated=mask.calibrated)
        found.append(Piece(box, own, int(voxels[number])))
    return found


def points_mm(mask: Volume) -> Array:
    """The centres of a mask's voxels in patient coordinates: (voxels, 3)."""
    indices = np.unravel_index(np.flatnonzero(mask.array), mask.shape)
    return np.asarray((mask.affine[:3, :3] @ np.array(indices, float)).T + mask.affine[:3, 3])


def dilate(mask: Array) -> Array:
    """Add every voxel that shares a face, an edge or a corner with the mask."""
    padded, inner = _padded(mask)
    flat = padded.ravel()
    for step in padded.strides:
        pairs = flat[step:] | flat[:-step]
        np.bitwise_or(pairs[step:], pairs[:-step], out=flat[step:-step])
    return np.ascontiguousarray(padded[inner])


def shell(mask: Array) -> Array:
    """The voxels of a mask with a face that is not covered by the mask."""
    padded, inner = _padded(mask)
    flat = padded.ravel()
    core = flat.copy()
    for step in padded.strides:
        core[step:] &= flat[:-step]
        core[:-step] &= flat[step:]
    flat ^= core
    return np.ascontiguousarray(padded[inner])


def _padded(mask: Array) -> tuple[Array, Box]:
    """With an empty border, so that neighbours are shifts of the flat array, which are quick."""
    padded, inner = np.zeros(np.add(mask.shape, 2), bool), (slice(1, -1),) * mask.ndim
    padded[inner] = mask
    return padded, inner


def _runs(mask: Array) -> tuple[Array, Array]:
    """Where each stretch of voxels along the last axis starts, as (3, runs), and its length."""
    padded, _ = _padded(mask)
    flat = padded.ravel()
    starts, stops = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T
    return np.array(np.unravel_index(starts + 1, padded.shape)) - 1, stops - starts
