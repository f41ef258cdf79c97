"""Limits of size. Every reader checks them from the header, before it allocates anything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from renal_core.errors import GeometryError, TooLargeError
from renal_core.volume import Volume

MAX_VOXELS = 1024 * 1024 * 2048
MAX_BYTES = 8 << 30
MIN_EXTENT_MM, MAX_EXTENT_MM = 1.0, 2500.0


def checked_shape(shape: Sequence[int], voxel_bytes: int = 1) -> tuple[int, ...]:
    """The three sizes of a volume; further axes of length one are dropped."""
    text = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1 or prod(shape[3:]) != 1:
        raise GeometryError(f"expected one 3D volume, but the image is {text}")
    if prod(shape) > min(MAX_VOXELS, MAX_BYTES / voxel_bytes):
        raise TooLargeError(
            f"the image is {text}; the limit is {MAX_VOXELS:,} voxels or {MAX_BYTES >> 30} GiB"
        )
    return tuple(shape[:3])


def check_extent(volume: Volume) -> None:
    """Of CT or MR, whose header may have its voxel size in the wrong unit."""
    extent = volume.spacing_mm * volume.shape
    _, middle, longest = sorted(extent)
    made = f"the header makes it {' × '.join(f'{mm:.4g}' for mm in extent)} mm, which is"
    if longest > MAX_EXTENT_MM or middle > MAX_EXTENT_MM / 2:
        raise TooLargeError(f"{made} larger than a patient; check its voxel size")
    if longest < MIN_EXTENT_MM:
        raise GeometryError(f"{made} smaller than any kidney; check its voxel size")


@contextmanager
def within_memory() -> Iterator[None]:
    """A file within the limits may still be too much for this machine."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError("reading it needs more memory than there is") from error
