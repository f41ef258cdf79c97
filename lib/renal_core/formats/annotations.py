"""What someone drew on a slide or a tile, from ASAP's XML or QuPath's GeoJSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import shapely

from renal_core.errors import LabelError, TooLargeError, UnreadableError
from renal_core.formats.annotations_asap import read_asap
from renal_core.formats.annotations_geojson import read_geojson
from renal_core.labels import BACKGROUND, IGNORED, Pas, standard_name
from renal_core.pictures import Region

SUFFIXES = (".xml", ".geojson", ".json")
MAX_BYTES = 128 << 20
MAX_SHAPES, MAX_POINTS = 200_000, 10_000_000

#: The class of an area in which the annotator left nothing out. QuPath offers it as ``Region*``.
REGION = "region"

_VALUES = {kind.name: kind.value for kind in Pas} | {BACKGROUND: 0, "ignore": IGNORED}
_OTHER_NAMES = {
    "roi": REGION,
    "other": BACKGROUND,
    "normal_glomerulus": Pas.glomerulus.name,
    "sclerosed_glomerulus": Pas.sclerotic_glomerulus.name,
    "globally_sclerotic_glomerulus": Pas.sclerotic_glomerulus.name,
    "arteriole": Pas.artery.name,
}


@dataclass(frozen=True)
class Annotations:
    """In the image's own pixels."""

    shapes: list[tuple[int, shapely.Geometry]] = field(default_factory=list)
    """Each has the value that it gives the label: a class, 0 or ``IGNORED``."""
    regions: list[shapely.Geometry] = field(default_factory=list)
    patch: Region | None = None
    """Set by QuPath's plugin when it sends part of a slide. Shapes count from its corner."""
    unclassified: int = 0
    """How many shapes were passed over since they have no class."""

    @property
    def classes(self) -> frozenset[Pas]:
        return frozenset(Pas(value) for value, _ in self.shapes if value not in (0, IGNORED))


def read_annotations(data: bytes, meanings: Mapping[str, str] | None = None) -> Annotations:
    """Names decide the classes. ``meanings`` gives our name for any name of the file's own."""
    drawn, patch = read_shapes(data)
    shapes, regions = [], []
    for name, outline in drawn:
        if not name:
            continue
        ours = standard_name((meanings or {}).get(name, name))
        ours = _OTHER_NAMES.get(ours, ours)
        if ours == REGION:
            regions.append(outline)
        elif ours in _VALUES:
            shapes.append((_VALUES[ours], outline))
        else:
            raise LabelError(
                f"unknown structure {name[:80]!r}; the names are {', '.join([*_VALUES, REGION])}"
            )
    found = Annotations(shapes, regions, patch, sum(not name for name, _ in drawn))
    if not found.classes:
        raise LabelError(f"no area has a class; the classes are {', '.join(Pas.__members__)}")
    return found


def read_shapes(data: bytes) -> tuple[list[tuple[str, shapely.Geometry]], Region | None]:
    """Each area under the name that the file gives it, and the plugin's patch."""
    _check_size(data)
    drawn, patch = read_asap(data) if is_xml(data) else (read_geojson(data), None)
    return [(name, outline) for name, outline in drawn if not outline.is_empty], patch


def is_xml(data: bytes) -> bool:
    return b"<" in data[:64].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]


def _check_size(data: bytes) -> None:
    """From the bare text, since parsing takes up to twenty times its size."""
    if not data:
        raise UnreadableError("the file is empty")
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"the limit for annotations is {MAX_BYTES >> 20} MiB")
    if (shapes := data.count(b"<Annotation ") + data.count(b'"geometry"')) > MAX_SHAPES:
        raise TooLargeError(f"there are {shapes:,} shapes; the limit is {MAX_SHAPES:,}")
    if (points := data.count(b"[") + data.count(b"{")) > MAX_POINTS:
        raise TooLargeError(f"there are about {points:,} points; the limit is {MAX_POINTS:,}")
