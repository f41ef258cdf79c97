"""From pixels to outlines and back. Pixel (x, y) is the square from (x, y) to (x + 1, y + 1)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import cc3d
import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import Polygon

from renal_core.labels import IGNORED, Pas
from renal_core.structures import Structure
from renal_core.volume import Array, Box

_FURTHEST_PX = 10_000_000

#: A ring this many times longer than it is across would take minutes to untangle.
_SCRIBBLE = 100


def outline_of(piece: Array, left: int = 0, top: int = 0) -> Polygon:
    """The exact outline, with holes, of a boolean piece whose pixels are joined by their sides."""
    # OpenCV follows the centres of pixels. At twice the size, those round to the true edges.
    doubled = piece.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 + (left, top) for contour in contours]
    # Where pixels meet only at a corner, a ring touches itself, which no valid polygon does.
    areas = shapely.make_valid([Polygon(ring) for ring in rings], method="structure")
    shell, *holes = sorted(areas, key=lambda area: -shapely.envelope(area).area)
    return shapely.simplify(shell.difference(shapely.union_all(holes)) if holes else shell, 0)


def rings_of(outline: Polygon) -> list[Array]:
    """The closed shell and then the holes, to a hundredth of a pixel."""
    rings = shapely.get_rings(outline) if shapely.get_num_interior_rings(outline) else [outline]
    return [shapely.get_coordinates(ring).round(2) for ring in rings]


def bridged(outline: Polygon) -> Array:
    """One open path, for formats without holes. It reaches each over a bridge of no width."""
    shell, *holes = rings_of(outline)
    rings = [shell, *(part for hole in holes for part in (hole, shell[:1]))]
    return np.asarray(np.concatenate(rings)[:-1])


def area_within(rings: Sequence[ArrayLike]) -> shapely.Geometry:
    """A valid area from a shell and its holes as someone drew them, crossings and all."""
    points = [np.asarray(ring, float)[:, :2] for ring in rings]
    if not all((np.abs(ring) < _FURTHEST_PX).all() for ring in points):
        raise ValueError(f"coordinates must be numbers below {_FURTHEST_PX:,}")
    if not points or len(points[0]) < 3:
        return Polygon()
    area = Polygon(points[0], [hole for hole in points[1:] if len(hole) >= 3])
    if area.is_valid:
        return area
    for ring in shapely.get_rings(area):
        if ring.length > _SCRIBBLE * np.hypot(*np.ptp(shapely.get_coordinates(ring), axis=0)):
            raise ValueError("an outline crosses itself too often to be an area")
    return shapely.make_valid(area, method="structure", keep_collapsed=False)


def moved(outline: shapely.Geometry, left: float, top: float) -> shapely.Geometry:
    """As counted from another corner."""
    return shapely.transform(outline, lambda points: points - (left, top))


def covered(outline: shapely.Geometry, shape: tuple[int, ...]) -> tuple[Box, Array]:
    """A box within a picture, and which of its pixels have their centre inside the outline."""
    bounds = np.ceil(np.reshape(outline.bounds, (2, 2)) - 0.5).clip(0, shape[::-1])
    (left, top), (right, bottom) = bounds.astype(int).tolist()
    points, ring = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(outline)), return_index=True
    )
    start, end = (ends[ring[:-1] == ring[1:]] - 0.5 for ends in (points[:-1], points[1:]))
    first, last = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)).clip(top, bottom).astype(int)
    # Each edge turns the inside on or off where it crosses the centre line of a row.
    edge = np.repeat(np.arange(len(start)), last - first)
    rows = np.arange(len(edge)) - (np.cumsum(last - first) - last)[edge]
    (x, y), (across, down) = start[edge].T, (end - start)[edge].T
    columns = np.ceil(x + (rows - y) * across / down).clip(left, right).astype(int)
    turns = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(turns, (rows - top, columns - left), True)
    box = slice(top, bottom), slice(left, right)
    return box, np.logical_xor.accumulate(turns, axis=1)[:, :-1]


def structures_in(
    tiles: Iterable[tuple[int, int, Array]], size: tuple[int, int]
) -> Iterator[Structure]:
    """Each connected structure of a label once, from the left, top and pixels of its tiles."""
    at_seams: dict[Pas, list[Polygon]] = {}
    for left, top, label in tiles:
        for kind, outline, at_edge in _pieces(label, left, top):
            if at_edge:
                at_seams.setdefault(kind, []).append(outline)
            else:
                yield Structure(kind, outline, 0.0, truncated=False)
    for kind, outlines in at_seams.items():
        for outline in shapely.get_parts(shapely.disjoint_subset_union_all(outlines)):
            left, top, right, bottom = outline.bounds
            cut = min(left, top) <= 0 or right >= size[0] or bottom >= size[1]
            yield Structure(kind, outline, 0.0, truncated=cut)


def _pieces(label: Array, left: int, top: int) -> Iterator[tuple[Pas, Polygon, bool]]:
    kinds = np.ascontiguousarray(label * ((label != Pas.interstitium) & (label != IGNORED)))
    numbered = cc3d.connected_components(kinds, connectivity=4)
    boxes = cc3d.statistics(numbered)["bounding_boxes"]
    for number, box in enumerate(boxes[1:], start=1):
        rows, columns = box[:2]
        piece = numbered[rows, columns] == number
        kind = Pas(kinds[rows, columns].flat[piece.argmax()])
        at_edge = (
            0 in (rows.start, columns.start)
            or rows.stop == label.shape[0]
            or columns.stop == label.shape[1]
        )
        yield kind, outline_of(piece, left + columns.start, top + rows.start), at_edge
