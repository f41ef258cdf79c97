"""Masks that users bring: a slide's label to measure, or the tissue to work in."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from renal_core.errors import GeometryError, UnreadableError, naming
from renal_core.formats import picture_files
from renal_core.formats.annotations import MAX_BYTES, SUFFIXES, read_shapes
from renal_core.formats.slide import Slide
from renal_core.formats.slide_mask import SlideMask, within
from renal_core.formats.tiff import is_tiled
from renal_core.labels import Pas
from renal_core.measurements import Figures
from renal_core.measurements.biopsy import Tally
from renal_core.models.pas import UM_PER_PX
from renal_core.outlines import covered, structures_in
from renal_core.pictures import frame_of
from renal_core.volume import Array

#: A tissue mask is read at about this many µm a pixel.
_TISSUE_UM = 8.0

#: How far the proportions of a tissue mask may be from the slide's, beyond rounding.
_SAME_PROPORTIONS = 0.01


def measure_mask(path: Path, um_per_px: float | None = None) -> Figures:
    """Measure a slide's mask from its pixels. Each connected piece of a class is one structure."""
    with naming(path), SlideMask(path) as mask:
        notes, scale = mask.notes, mask.um_per_px or (um_per_px or 0, um_per_px or 0)
        if not 0 < scale[0] < np.inf:
            raise GeometryError("the mask does not state its resolution; give it (--um-per-px)")
        # Finer levels of our own masks only repeat the pixels that the model drew.
        size, tiles = mask.level(round(mask.size[0] * (scale[0] / UM_PER_PX if notes else 1)))
        step, tally = np.divide(mask.size, size), Tally(scale)

        def counted() -> Iterator[tuple[int, int, Array]]:
            for tile in tiles:
                tally.add_pixels(tile[2], float(np.prod(step * scale)))
                yield tile

        tally.add_structures(
            replace(each, outline=shapely.transform(each.outline, lambda points: points * step))
            for each in structures_in(counted(), size)
        )
    assessed = frozenset(Pas[name] for name in notes["assessed"]) if notes else None
    return tally.figures(tissue_mm2=notes.get("tissue_mm2"), assessed=assessed, whole_slide=True)


def read_tissue(path: Path, slide: Slide) -> Array:
    """Where a picture of the whole slide is not 0, or the areas of a file of annotations."""
    if not path.is_file():
        raise UnreadableError(f"the tissue mask {path} does not exist")
    with naming(path):
        if path.suffix.lower() in SUFFIXES:
            check_one_corner(slide)
            tissue = _outlined(path, slide.size, slide.grid_size(_TISSUE_UM))
        else:
            tissue = _pictured(path, slide)
        if not tissue.any():
            raise GeometryError("the tissue mask is empty")
    return tissue


def check_one_corner(slide: Slide) -> None:
    """Refuse a client's coordinates where they could mean two places."""
    if any(slide.scanned_from):
        raise GeometryError(
            "QuPath counts this slide's pixels from the corner of its scanned area, and other "
            "programs from the corner of the glass; convert it to a pyramidal TIFF first"
        )


def _outlined(path: Path, size: tuple[int, int], coarse: tuple[int, int]) -> Array:
    tissue = np.zeros(coarse[::-1], bool)
    with path.open("rb") as file:
        shapes, _ = read_shapes(file.read(MAX_BYTES + 1))
    for _name, outline in shapes:
        box, inside = covered(shapely.transform(outline, lambda x: x * coarse / size), tissue.shape)
        tissue[box] |= inside
    return tissue


def _pictured(path: Path, slide: Slide) -> Array:
    if is_tiled(path):
        tissue = _thinned(path, slide.grid_size(_TISSUE_UM)[0])
    else:
        tissue = frame_of(picture_files.read_values(path)) != 0
    height, width = tissue.shape
    apart = abs(width * slide.size[1] / (height * slide.size[0]) - 1)
    if apart > _SAME_PROPORTIONS + 1 / height + 1 / width:
        raise GeometryError(
            f"the tissue mask does not have the proportions of the slide, {slide.size[0]}×"
            f"{slide.size[1]} px; it must span all of it, at any resolution"
        )
    return tissue


def _thinned(path: Path, least_width: int) -> Array:
    with SlideMask(path) as mask:
        (width, height), tiles = mask.level(least_width)
        step = max(width // least_width, 1)
        columns, rows = (
            ((np.arange(count := max(side // step, 1)) + 0.5) * side / count).astype(int)
            for side in (width, height)
        )
        tissue = np.zeros((len(rows), len(columns)), bool)
        for left, top, pixels in tiles:
            down, ys = within(rows - top, pixels.shape[0])
            across, xs = within(columns - left, pixels.shape[1])
            tissue[down, across] = pixels[np.ix_(ys, xs)]
    return tissue
