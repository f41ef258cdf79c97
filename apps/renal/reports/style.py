"""Colours and names that pictures, meshes and markups share."""

from __future__ import annotations

from dataclasses import dataclass

from renal_core.labels import Ct
from renal_core.measurements.anatomy import Anatomy, Kidney
from renal_core.measurements.extents import Segment

Colour = tuple[int, int, int]

#: From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS: dict[Ct, Colour] = {
    Ct.kidney_right: (86, 180, 233),
    Ct.kidney_left: (0, 190, 140),
    Ct.tumor: (240, 100, 20),
    Ct.cyst: (204, 121, 167),
}
NAMES = {
    Ct.kidney_right: "Right kidney",
    Ct.kidney_left: "Left kidney",
    Ct.tumor: "Tumour",
    Ct.cyst: "Cyst",
}


@dataclass(frozen=True)
class Line:
    name: str
    segment: Segment


def kidney_lines(kidney: Kidney) -> list[Line]:
    return list(map(Line, ("length", "width", "thickness"), kidney.axes))


def measured_lines(anatomy: Anatomy) -> list[Line]:
    """Each kidney's axes and each tumour's diameters."""
    lines = [
        Line(f"{side.capitalize()} kidney {line.name}", line.segment)
        for side, kidney in anatomy.kidneys.items()
        for line in kidney_lines(kidney)
    ]
    tumors = [lesion for lesion in anatomy.lesions if lesion.kind == "tumor"]
    for number, tumor in enumerate(tumors, start=1):
        lines += [
            Line(f"Tumour {number} diameter", tumor.diameter),
            Line(f"Tumour {number} axial diameter", tumor.axial_diameter),
        ]
    return lines
