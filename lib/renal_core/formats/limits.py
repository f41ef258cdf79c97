"""Limits that every reader checks from the header, before it allocates anything."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from renal_core.errors import GeometryError, TooLargeError

MAX_VOXELS = 1024 * 1024 * 2048


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """The three sizes of a volume; further axes of length one are dropped."""
    text = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1 or prod(shape[3:]) != 1:
        raise GeometryError(f"expected one 3D volume, but the image is {text}")
    if prod(shape) > MAX_VOXELS:
        raise TooLargeError(f"the image is {text}; the limit is {MAX_VOXELS:,} voxels")
    return tuple(shape[:3])
