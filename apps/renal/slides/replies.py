"""A result in the forms that MONAI Label's pathology clients take."""

import json
from collections.abc import Iterable, Iterator

from renal_core.formats.annotations_asap import asap_text
from renal_core.formats.annotations_geojson import geojson_text
from renal_core.labels import PALETTE
from renal_core.measurements import Figures
from renal_core.outlines import bridged, rings_of
from renal_core.structures import Structure


def reply_text(output: str, structures: Iterable[Structure], facts: Figures) -> Iterator[str]:
    """``facts`` has the result's ``name``, and whatever else the plain JSON should hold."""
    match output:
        case "asap":
            return asap_text(structures)
        case "geojson":
            return geojson_text(structures)
        case "dsa":
            head = {"name": facts["name"], "description": facts["description"], "elements": []}
            return _with_last_list(head, map(_dsa_element, structures))
        case _:
            return _with_last_list(facts | {"annotations": []}, map(_annotation, structures))


def _with_last_list(head: Figures, items: Iterable[Figures]) -> Iterator[str]:
    """An object whose last field is a list that need not fit in memory."""
    yield json.dumps(head).removesuffix("]}")
    for index, item in enumerate(items):
        yield "," * (index > 0) + json.dumps(item)
    yield "]}"


def _dsa_element(structure: Structure) -> Figures:
    name = structure.kind.name
    shell, *holes = (
        [[x, y, 0] for x, y in ring[:-1].tolist()] for ring in rings_of(structure.outline)
    )
    return {
        "type": "polyline",
        "closed": True,
        "points": shell,
        "holes": holes,
        "group": name,
        "label": {"value": name},
        "lineColor": f"rgb{PALETTE[name]}",
        "lineWidth": 2,
    }


def _annotation(structure: Structure) -> Figures:
    name = structure.kind.name
    element = {"label": name, "contours": [bridged(structure.outline).tolist()]}
    return {"annotation": {"labels": {name: PALETTE[name]}, "elements": [element]}}
