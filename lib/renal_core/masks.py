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
    if not count:
        return []
    statistics = cc3d.statistics(numbered)
    found = [
        Piece(box, mask.crop(box).with_array(numbered[box] == number), int(voxels))
        for number, (box, voxels) in enumerate(
            zip(statistics["bounding_boxes"], statistics["voxel_counts"], strict=True)
        )
        if number
    ]
    return sorted(found, key=lambda piece: -piece.voxels)


def points_mm(mask: Volume) -> Array:
    """The centres of a mask's voxels in patient coordinates: (voxels, 3)."""
    indices = np.unravel_index(np.flatnonzero(mask.array), mask.shape)
    return np.asarray((mask.affine[:3, :3] @ np.array(indices, float)).T + mask.affine[:3, 3])


def dilate(mask: Array) -> Array:
    """Add every voxel that shares a face, an edge or a corner with the mask."""
    grown = mask.copy()
    for axis in range(mask.ndim):
        view, before = np.moveaxis(grown, axis, 0), np.moveaxis(grown.copy(), axis, 0)
        view[1:] |= before[:-1]
        view[:-1] |= before[1:]
    return grown


def shell(mask: Array) -> Array:
    """The voxels of a mask with a face that is not covered by the mask."""
    core = np.zeros_like(mask)
    inner = (slice(1, -1),) * mask.ndim
    core[inner] = mask[inner]
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            core[inner] &= mask[(*inner[:axis], side, *inner[axis + 1 :])]
    return np.asarray(mask & ~core)
