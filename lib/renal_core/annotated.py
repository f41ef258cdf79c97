"""Annotations as partly labelled tiles, which is what training learns from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from math import pi, sqrt

import numpy as np
import shapely

from renal_core.errors import GeometryError, TooLargeError
from renal_core.formats.annotations import Annotations
from renal_core.labels import IGNORED, Pas
from renal_core.measurements import Figures
from renal_core.measurements.biopsy import measure_biopsy
from renal_core.outlines import covered, moved
from renal_core.pictures import Region
from renal_core.structures import Structure, parted
from renal_core.volume import Array, bounding_box, grow_box

#: Without a region, this much around each shape counts as looked at. Whoever draws a glomerulus
#: draws its neighbour too, but tubules are everywhere, and people stop at any of them.
_AROUND_UM, _AROUND_DENSE_UM = 100.0, 5.0
_DENSE = frozenset({Pas.tubule, Pas.atrophic_tubule, Pas.interstitium})

#: Far more than anyone annotates on one slide.
MAX_ANNOTATED_MM2 = 1000

#: A tile keeps this much picture around what was looked at, for the network to see.
_CONTEXT_UM = 128


@dataclass(frozen=True, eq=False)
class Tile:
    label: Array
    """``IGNORED`` where nobody looked."""
    labelled: frozenset[Pas]
    """The classes that were looked for. 0 in the label only means none of these."""


def check_within(drawn: Annotations, size: tuple[int, int]) -> None:
    outlines = [outline for _, outline in drawn.shapes]
    if outside := np.count_nonzero(~shapely.intersects(shapely.box(0, 0, *size), outlines)):
        raise GeometryError(
            f"{outside} of the {len(outlines)} shapes lie outside the image of {size[0]}×{size[1]}"
            " px; they may belong to another image, or count from another corner"
        )


def check_extent(drawn: Annotations, size: tuple[int, int], um_per_px: tuple[float, float]) -> None:
    outlines = [*drawn.regions, *(outline for _, outline in drawn.shapes)]
    boxes = shapely.intersection(shapely.envelope(outlines), shapely.box(0, 0, *size))
    area_mm2 = shapely.area(boxes).sum() * um_per_px[0] * um_per_px[1] / 1e6
    if area_mm2 > MAX_ANNOTATED_MM2:
        raise TooLargeError(
            f"the shapes span {area_mm2:,.0f} mm², and the limit is {MAX_ANNOTATED_MM2:,} a slide"
        )


def label_of_tile(drawn: Annotations, size: tuple[int, int]) -> Tile:
    """All of a tile counts as looked at, unless it has regions."""
    whole = shapely.box(0, 0, *size)
    if drawn.patch and not drawn.regions:
        # The plugin leaves out structures whose centre is outside its patch, though they reach in.
        areas = (x.area for value, x in drawn.shapes if Pas.glomerulus <= value <= Pas.artery)
        whole = whole.buffer(-min(sqrt(max(areas, default=0) / pi), min(size) / 4))
    return Tile(_painted(drawn.shapes, drawn.regions or [whole], size[::-1]), drawn.classes)


def tiles_of_slide(
    drawn: Annotations, um_per_px: tuple[float, float], size_um: tuple[int, int], side_um: int
) -> Iterator[tuple[Region, Tile]]:
    """The parts of a slide that were looked at, at 1 µm a pixel, each with its place in µm."""
    values = [value for value, _ in drawn.shapes]
    shapes = shapely.transform([x for _, x in drawn.shapes], lambda points: points * um_per_px)
    regions = shapely.transform(drawn.regions, lambda points: points * um_per_px)
    shapes_near, regions_near = shapely.STRtree(shapes), shapely.STRtree(regions)
    for left, top, width, height in _squares(size_um, side_um):
        square = shapely.box(left, top, left + width, top + height)
        near = sorted(shapes_near.query(square, "dwithin", _AROUND_UM))
        own = [(values[index], moved(shapes[index], left, top)) for index in near]
        labelled = drawn.classes
        if drawn.regions:
            seen = [moved(regions[index], left, top) for index in regions_near.query(square)]
        else:
            labelled = Annotations(own).classes or labelled
            reach = _AROUND_DENSE_UM if labelled & _DENSE else _AROUND_UM
            seen = [x.buffer(reach, 4) for value, x in own if value not in (0, IGNORED)]
        if not (own or seen):
            continue
        label = _painted(own, seen, (height, width))
        if box := bounding_box(label != IGNORED):
            rows, columns = grow_box(box, _CONTEXT_UM, label.shape)
            part = label[rows, columns]
            place = left + columns.start, top + rows.start, part.shape[1], part.shape[0]
            yield place, Tile(part, labelled)


def measure_annotations(
    drawn: Annotations, size: tuple[int, int], um_per_px: tuple[float, float]
) -> Figures:
    """Each shape of a class is one structure. Interstitium is what the others leave of it."""
    shapes = [(Pas(value), x) for value, x in drawn.shapes if value not in (0, IGNORED)]
    inner = shapely.box(0, 0, *size).buffer(-1)
    structures = [
        Structure(kind, x, 0.0, not inner.covers(x))
        for kind, x in shapes
        if kind != Pas.interstitium
    ]
    areas = dict.fromkeys(Pas, 0.0)
    for structure in structures:
        areas[structure.kind] += structure.outline.area
    if between := [x for kind, x in shapes if kind == Pas.interstitium]:
        over = shapely.union_all([x for value, x in drawn.shapes if value != Pas.interstitium])
        areas[Pas.interstitium] = shapely.union_all(between).difference(over).area
    areas_mm2 = {kind: area * um_per_px[0] * um_per_px[1] / 1e6 for kind, area in areas.items()}
    return measure_biopsy(
        structures,
        um_per_px=um_per_px,
        areas_mm2=areas_mm2,
        tissue_mm2=None,
        assessed=drawn.classes,
    )


def _squares(size: tuple[int, int], side: int) -> Iterator[Region]:
    """An even division, which leaves no slivers."""
    xs, ys = (np.linspace(0, n, -(-n // side) + 1).astype(int).tolist() for n in size)
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        yield left, top, right - left, bottom - top


def _painted(
    shapes: list[tuple[int, shapely.Geometry]], seen: list[shapely.Geometry], shape: tuple[int, ...]
) -> Array:
    """Small shapes lie over large ones, all over the interstitium, and ``IGNORED`` over all."""
    label, numbered = np.full(shape, IGNORED, np.uint8), np.zeros(shape, np.int32)
    ordered = sorted(shapes, key=lambda x: (x[0] == IGNORED, x[0] != Pas.interstitium, -x[1].area))
    for number, (value, outline) in enumerate([(0, area) for area in seen] + ordered, start=1):
        box, inside = covered(outline, shape)
        label[box][inside] = value
        numbered[box][inside] = 0 if value in (0, IGNORED, Pas.interstitium) else number
    # A line between touching structures is what teaches the network to part them.
    label[parted(numbered) != numbered] = 0
    return label
