"""Outlining a structure in a picture from a box or clicks."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from renal_core.errors import ModalityError, NotFoundError
from renal_core.formats.volumes import read_volume
from renal_core.pictures import RGB, frame_of
from renal_core.volume import Array, Volume
from renal_infers.sam import DEFAULT_SAM, Point, Prompt, load_sam


def prompt(
    image: str | os.PathLike[str] | Volume | Array,
    *,
    box: tuple[float, float, float, float] | None = None,
    inside: Sequence[Point] = (),
    outside: Sequence[Point] = (),
    frame: int = 0,
    model: str | None = None,
    device: str = "auto",
) -> Array:
    """SAM's boolean mask, as (rows, columns), in a picture, a tile or one frame of a clip.

    ``box`` is left, top, right and bottom, and clicks are (x, y), in pixels. An array is grey or
    RGB uint8. ``model`` is a folder or a name on Hugging Face, or else ``RENAL_SAM_MODEL``.
    """
    if isinstance(image, np.ndarray):
        pixels = _checked(image)
    else:
        pixels = pixels_of(image if isinstance(image, Volume) else read_volume(Path(image)), frame)
    asked = Prompt(box, inside, outside)
    asked.check(pixels)
    name = model or os.environ.get("RENAL_SAM_MODEL", DEFAULT_SAM)
    return load_sam(name, device).mask(pixels, asked)


def pixels_of(picture: Volume, frame: int = 0) -> Array:
    """One frame, as grey or RGB uint8."""
    if picture.modality not in (None, "US", "SM"):
        raise ModalityError(
            f"prompts are for ultrasound and slides, and this is {picture.modality}"
        )
    if not 0 <= frame < picture.shape[2]:
        raise NotFoundError(f"there is no frame {frame}; the last is {picture.shape[2] - 1}")
    pixels = frame_of(picture, frame)
    if picture.array.dtype == RGB:
        return pixels
    from renal_infers.ultrasound_view import grey

    return grey(pixels)


def _checked(pixels: Array) -> Array:
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise ModalityError(f"expected grey or RGB uint8, got {pixels.dtype} {pixels.shape}")
    return pixels
