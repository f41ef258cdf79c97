"""Pictures, tiles and clips as volumes, so that one datastore and one trainer serve them too.

The axes are column, row and frame. The canonical view is (frames, rows, columns).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from renal_core.volume import Array, Volume

#: One colour pixel, as NIfTI stores it.
RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])

#: Left, top, width and height, in pixels. On a slide those are of its finest level.
type Region = tuple[int, int, int, int]


def picture(
    frames: Array, mm_per_px: tuple[float, float] | None = None, modality: str | None = None
) -> Volume:
    """From (frames, rows, columns[, 3]), and the distance between rows and between columns."""
    if frames.ndim == 4:
        frames = np.ascontiguousarray(frames, np.uint8).view(RGB)[..., 0]
    row_mm, column_mm = mm_per_px or (1.0, 1.0)
    affine = np.diag([-column_mm, -row_mm, 1.0, 1.0])
    return Volume(frames.T, affine, modality, calibrated=mm_per_px is not None)


def frame_view(volume: Volume) -> Volume:
    """A view with the axes (frames, rows, columns), whatever directions a file gives them."""
    return replace(volume, array=volume.array.T, affine=volume.affine[:, [2, 1, 0, 3]])


def frames_of(volume: Volume) -> Array:
    """The pixels of a picture as (frames, rows, columns), with a last axis of 3 if in colour."""
    frames = volume.array.T
    if frames.dtype != RGB:
        return frames
    return np.ascontiguousarray(frames).view(np.uint8).reshape(*frames.shape, 3)


def frame_of(volume: Volume, index: int = 0) -> Array:
    """One of ``frames_of``. The others are not copied."""
    return np.asarray(frames_of(volume.crop(np.s_[:, :, index : index + 1]))[0])
