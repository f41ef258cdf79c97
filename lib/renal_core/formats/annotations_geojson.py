"""QuPath's GeoJSON: a feature collection since its release 0.3, and a bare list before."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import shapely

from renal_core.errors import UnreadableError
from renal_core.labels import PALETTE
from renal_core.outlines import area_within, rings_of
from renal_core.structures import Structure


def geojson_text(structures: Iterable[Structure]) -> Iterator[str]:
    yield '{"type":"FeatureCollection","features":['
    for index, structure in enumerate(structures):
        rings = [ring.tolist() for ring in rings_of(structure.outline)]
        name = structure.kind.name
        feature = {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {
                "objectType": "annotation",
                "classification": {"name": name, "color": PALETTE[name]},
                "measurements": {"Doubt": round(float(structure.doubt), 3)},
            },
        }
        yield (",\n" if index else "\n") + json.dumps(feature, separators=(",", ":"))
    yield "\n]}\n"


def read_geojson(data: bytes) -> list[tuple[str, shapely.Geometry]]:
    """The class and area of each feature. Points and lines are passed over."""
    try:
        return list(_shapes(json.loads(data)))
    except RecursionError:
        cause = "it is nested too deeply"
    except (ValueError, OverflowError) as error:
        cause = str(error)[:200]
    except (TypeError, LookupError, AttributeError):
        cause = "expected features, each with a geometry"
    raise UnreadableError(f"cannot read the annotations as ASAP XML or as GeoJSON: {cause}")


def _shapes(item: Any) -> Iterator[tuple[str, shapely.Geometry]]:
    if isinstance(item, list) or "features" in item:
        for feature in item if isinstance(item, list) else item["features"]:
            yield from _shapes(feature)
        return
    properties = item.get("properties") or {}
    if areas := list(_areas(item["geometry"])):
        yield _class_of(properties), areas[0] if len(areas) == 1 else shapely.union_all(areas)
    yield from _shapes(properties.get("childObjects", []))


def _areas(geometry: Any) -> Iterator[shapely.Geometry]:
    match geometry and geometry["type"]:
        case "Polygon":
            yield area_within(geometry["coordinates"])
        case "MultiPolygon":
            yield from map(area_within, geometry["coordinates"])
        case "GeometryCollection":
            for part in geometry["geometries"]:
                yield from _areas(part)


def _class_of(properties: dict[str, Any]) -> str:
    kind = properties.get("classification") or ""
    if isinstance(kind, dict):
        kind = kind.get("name") or ": ".join(kind["names"])
    return str(kind)
