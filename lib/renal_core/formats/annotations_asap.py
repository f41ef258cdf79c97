"""ASAP's XML, which QuPath's MONAI Label plugin also sends and expects. It has no holes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from xml.parsers import expat

import numpy as np
import shapely
from shapely import Polygon, affinity

from renal_core.errors import LabelError, UnreadableError
from renal_core.labels import PALETTE, Pas
from renal_core.outlines import area_within, bridged
from renal_core.pictures import Region
from renal_core.structures import Structure

type Point = tuple[float, float]

_WITHOUT_AREA = {"dot", "pointset", "points", "measurement", "line", "polyline"}
_COORDINATE = '<Coordinate Order="%d" X="%.10g" Y="%.10g"/>\n'


def asap_text(structures: Iterable[Structure]) -> Iterator[str]:
    yield '<?xml version="1.0"?>\n<ASAP_Annotations>\n<Annotations>\n'
    kinds = set()
    for structure in structures:
        kinds.add(kind := structure.kind)
        points = bridged(structure.outline)
        numbers = np.column_stack([np.arange(len(points)), points]).ravel().tolist()
        yield (
            f'<Annotation Name="{kind.name}" Type="Polygon" PartOfGroup="{kind.name}"'
            f' Color="{_colour(kind)}">\n<Coordinates>\n'
            f"{_COORDINATE * len(points) % tuple(numbers)}</Coordinates>\n</Annotation>\n"
        )
    yield "</Annotations>\n<AnnotationGroups>\n"
    for kind in sorted(kinds):
        yield f'<Group Name="{kind.name}" PartOfGroup="None" Color="{_colour(kind)}"/>\n'
    yield "</AnnotationGroups>\n</ASAP_Annotations>\n"


def read_asap(data: bytes) -> tuple[list[tuple[str, shapely.Geometry]], Region | None]:
    """The name and area of each shape, and the patch that the plugin says they belong to."""
    reader, parser = _Reader(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, ValueError, LookupError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise UnreadableError(f"cannot read the annotations as ASAP XML: {cause}") from error
    return reader.shapes, reader.patch


class _Reader:
    def __init__(self) -> None:
        self.shapes: list[tuple[str, shapely.Geometry]] = []
        self.patch: Region | None = None
        self._begun = False
        self._shape: dict[str, str] = {}
        self._points: list[tuple[int, Point]] = []

    def start(self, tag: str, fields: dict[str, str]) -> None:
        if tag == "Coordinate":
            # ASAP writes the decimal mark of its computer's language.
            x, y = (float(fields[axis].replace(",", ".")) for axis in "XY")
            self._points.append((int(fields.get("Order", 0)), (x, y)))
        elif not self._begun and tag != "ASAP_Annotations":
            raise ValueError(f"it starts with {tag}, not ASAP_Annotations")
        elif tag == "Annotation":
            self._shape, self._points = fields, []
        elif tag == "Annotations":
            left, top, width, height = (int(float(fields.get(name, 0))) for name in "XYWH")
            self.patch = (left, top, width, height) if min(width, height) > 0 else None
        self._begun = True

    def end(self, tag: str) -> None:
        form = self._shape.get("Type", "").lower() if tag == "Annotation" else None
        if form is None or form in _WITHOUT_AREA:
            return
        points = [point for _, point in sorted(self._points, key=lambda each: each[0])]
        group, name = self._shape.get("PartOfGroup", "None"), self._shape.get("Name", "")
        if group in ("None", ""):
            group = "" if name.startswith("Annotation ") else name
        self.shapes.append((group, _area(points, form)))


def _refuse_doctype(*_: object) -> None:
    raise LabelError("the annotations declare a DOCTYPE or entities, which are not accepted")


def _area(points: list[Point], form: str) -> shapely.Geometry:
    """The plugin sends QuPath's points as they are: four for an ellipse, and ring after ring."""
    if form == "ellipse" and points:
        left, top, right, bottom = shapely.multipoints(points).bounds
        disc = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(1)
        points = [*affinity.scale(disc, (right - left) / 2, (bottom - top) / 2).exterior.coords]
    rings = _closed_rings(points) if form.startswith(("geometry", "area")) else [points]
    areas = [area_within([loop]) for ring in rings for loop in _loops(ring)]
    # Joined in pairs, so that an area with many holes takes little longer than reading it.
    while len(areas) > 2:
        areas = [
            reduce(shapely.symmetric_difference, areas[n : n + 2]) for n in range(0, len(areas), 2)
        ]
    return reduce(shapely.symmetric_difference, areas) if areas else Polygon()


def _closed_rings(points: list[Point]) -> list[list[Point]]:
    rings: list[list[Point]] = [[]]
    moved = False
    for point in points:
        rings[-1].append(point)
        if point != rings[-1][0]:
            moved = True
        elif moved:
            rings.append([])
            moved = False
    return rings


def _loops(points: list[Point]) -> Iterator[list[Point]]:
    """A path cut wherever it comes back to one of its points, as over a bridge."""
    path: dict[Point, None] = {}
    for point in points:
        if point in path:
            loop = [path.popitem()[0]]
            while loop[-1] != point:
                loop.append(path.popitem()[0])
            if len(loop) > 2:
                yield loop
        path[point] = None
    if len(path) > 2:
        yield list(path)


def _colour(kind: Pas) -> str:
    return "#" + bytes(PALETTE[kind.name]).hex()
