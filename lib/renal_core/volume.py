"""An array together with its place in the patient."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renal_core.errors import GeometryError

type Array = NDArray[Any]
type Box = tuple[slice, ...]

#: Converts between DICOM's patient coordinates and ours, in either direction.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

#: Grids are the same when no corner is further from its twin than this share of a voxel.
SAME_GRID_VOXELS = 0.25

#: Axes enclosing less than this share of a right-angled voxel do not span a volume.
_MIN_SQUARENESS = 0.1

_MICROSCOPIC_MM = 0.05

#: The directions in RAS that canonical axes run along: superior, posterior, left.
_CANONICAL_DIRECTIONS = np.array([[0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [-1.0, 0.0, 0.0]])


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array and the affine from its indices to RAS millimetres.

    In RAS, x grows towards the patient's right, y to the front and z to the head. The affine
    may be oblique or sheared.
    """

    array: Array
    affine: Array
    modality: str | None = None
    """DICOM's code, such as ``CT``, if the file states one."""
    calibrated: bool = True
    """False for a picture of unknown scale, whose affine then counts pixels."""

    def __post_init__(self) -> None:
        if self.array.ndim != 3 or self.array.size == 0:
            raise GeometryError(f"expected a 3D image, got one of shape {self.array.shape}")
        if not (
            np.isfinite(self.affine).all()
            and self.voxel_ml * 1000 > _MIN_SQUARENESS * self.spacing_mm.prod()
        ):
            raise GeometryError("the voxel size or orientation in the header is not valid")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @cached_property
    def spacing_mm(self) -> Array:
        """Rounded, so that a format's own rounding of the affine does not change a result."""
        lengths = np.linalg.norm(self.affine[:3, :3], axis=0)
        return np.where(lengths < _MICROSCOPIC_MM, lengths.round(9), lengths.round(5))

    @cached_property
    def voxel_ml(self) -> float:
        """From the determinant, so that it holds under a tilted gantry."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_mm(self, indices: Array) -> Array:
        """Patient coordinates of indices of shape (..., 3)."""
        return np.asarray(indices @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_indices(self, points_mm: Array) -> Array:
        """Fractional indices of patient coordinates of shape (..., 3)."""
        return np.asarray((points_mm - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T)

    def with_array(self, array: Array) -> Volume:
        """Other values on the same grid."""
        return Volume(array, self.affine, calibrated=self.calibrated)

    def crop(self, box: Box) -> Volume:
        """A view of part of the volume. Slices may have steps, negative ones too."""
        step = np.eye(4)
        for axis, (part, size) in enumerate(zip(box, self.shape, strict=True)):
            step[axis, 3], _, step[axis, axis] = part.indices(size)
        return replace(self, array=self.array[box], affine=self.affine @ step)

    def sparse(self, count: int) -> Volume:
        """A view of evenly spaced voxels, at least ``count`` along each axis that has so many."""
        return self._every(np.array(self.shape) // count)

    def thinned(self, spacing_mm: Array | float) -> Volume:
        """A view that skips as many voxels as it can without exceeding a spacing."""
        return self._every(spacing_mm // self.spacing_mm)

    def box_around(self, mask: Volume) -> Box | None:
        """A box that surely holds what a mask marks on a sparse or thinned view of this volume."""
        found = bounding_box(mask.array)
        if found is None:
            return None
        steps = np.rint(mask.spacing_mm / self.spacing_mm).astype(int)
        exact = tuple(slice(p.start * by, p.stop * by) for p, by in zip(found, steps, strict=True))
        return grow_box(exact, steps, self.shape)

    def _every(self, steps: Array) -> Volume:
        return self.crop(tuple(slice(None, None, max(int(step), 1)) for step in steps))

    def canonical(self) -> Volume:
        """A view whose axes run as nearly as possible to the head, the back and the left.

        Every voxel order of one scan has the same canonical view. Writes go through.
        """
        cosines = _CANONICAL_DIRECTIONS @ (self.affine[:3, :3] / self.spacing_mm)
        order = max(permutations(range(3)), key=lambda o: np.abs(cosines[range(3), o]).sum())
        turned = replace(
            self, array=self.array.transpose(order), affine=self.affine[:, [*order, 3]]
        )
        signs = cosines[range(3), order]
        return turned.crop(tuple(slice(None, None, -1 if sign < 0 else 1) for sign in signs))

    def same_grid(self, other: Volume) -> bool:
        """Whether equal indices mean the same place in both volumes."""
        corners = np.array(list(product(*((0, size - 1) for size in self.shape))))
        apart = np.abs(self.to_indices(other.to_mm(corners)) - corners).max()
        return self.shape == other.shape and bool(apart <= SAME_GRID_VOXELS)


def bounding_box(array: Array) -> Box | None:
    """The smallest box around the non-zero voxels, or None if there are none."""
    box, flipped = [slice(0)] * array.ndim, np.flatnonzero(np.array(array.strides) < 0).tolist()
    # In the order of memory, each axis costs one pass over what is left, which then lacks it.
    order = np.argsort(np.abs(array.strides))[::-1].tolist()
    rest = np.flip(array, tuple(flipped)).transpose(order)
    for axis in order:
        filled = np.flatnonzero(rest.max(axis=tuple(range(1, rest.ndim))))
        if not filled.size:
            return None
        start, stop, size = int(filled[0]), int(filled[-1]) + 1, len(rest)
        box[axis] = slice(size - stop, size - start) if axis in flipped else slice(start, stop)
        rest = rest[start:stop].max(axis=0)
    return tuple(box)


def grow_box(box: Box, margin: Array | int, shape: tuple[int, ...]) -> Box:
    """Widen a box by a number of voxels on each axis, within the array's shape."""
    margins = np.ceil(np.broadcast_to(margin, len(shape))).astype(int).tolist()
    return tuple(
        slice(max(part.start - by, 0), min(part.stop + by, size))
        for part, by, size in zip(box, margins, shape, strict=True)
    )
