"""What every source of ultrasound frames has in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from renal_core.errors import GeometryError, TooLargeError, UnreadableError
from renal_core.formats.limits import checked_shape
from renal_core.pictures import picture
from renal_core.volume import Array, Volume

MIN_SIDE, MAX_SIDE = 16, 4096
MAX_FRAMES = 100_000

#: No scanner's pixel is smaller or larger than this.
MM_PER_PX_RANGE = (0.001, 5.0)

#: For a clip that does not state its rate.
USUAL_FRAME_SECONDS = 1 / 30


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Array
    """Grey uint8, (rows, columns)."""
    mm_per_px: tuple[float, float] | None = None
    """Between rows, then between columns."""
    seconds: float = USUAL_FRAME_SECONDS
    """How long it is shown."""


def clip_of(frames: Iterable[Frame]) -> Volume:
    """One or more frames of one scale, gathered without a second copy."""
    rest = iter(frames)
    first = next(rest)
    planes, shape = bytearray(first.pixels.tobytes()), first.pixels.shape
    for count, frame in enumerate(rest, start=2):
        if frame.pixels.shape != shape:
            raise UnreadableError(f"the clip changes its size at frame {count}")
        check_length(count, *shape)
        planes += frame.pixels.tobytes()
    return picture(np.frombuffer(planes, np.uint8).reshape(-1, *shape), first.mm_per_px, "US")


def check_length(count: int, rows: int, columns: int) -> None:
    """Of a clip that is held in memory."""
    if count > MAX_FRAMES:
        raise TooLargeError(f"the clip has {count:,} frames; the limit is {MAX_FRAMES:,}")
    checked_shape((columns, rows, count))


def check_size(rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_SIDE:
        raise TooLargeError(f"the frame is {columns}×{rows}; the limit is {MAX_SIDE} pixels a side")
    if min(rows, columns) < MIN_SIDE:
        raise GeometryError(f"the frame is {columns}×{rows}; it needs {MIN_SIDE} pixels a side")


def squared(pixels: Array, aspect: float) -> Array:
    """A frame as a screen shows it, from pixels ``aspect`` times as wide as they are high.

    A scale that the user gives holds in both directions only if the pixels are square.
    """
    rows, columns = pixels.shape[0], round(pixels.shape[1] * aspect)
    check_size(rows, columns)
    if columns == pixels.shape[1]:
        return pixels
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.Resampling.BILINEAR))
