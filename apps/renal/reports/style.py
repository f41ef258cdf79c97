"""Names and lines that pictures, meshes and markups share."""

from dataclasses import dataclass

from renal_core.labels import scheme_of
from renal_core.measurements.anatomy import Anatomy, Kidney
from renal_core.measurements.extents import Segment
from renal_core.volume import Volume

TITLES = {
    "kidney_right": "Right kidney",
    "kidney_left": "Left kidney",
    "tumor": "Tumour",
    "cyst": "Cyst",
    "liver": "Liver",
}


def structures_of(label: Volume) -> dict[str, int]:
    """The value of each structure that a label can hold."""
    return scheme_of(label.modality or "CT")


@dataclass(frozen=True)
class Line:
    name: str
    segment: Segment


def kidney_lines(kidney: Kidney) -> list[Line]:
    return list(map(Line, ("length", "width", "thickness"), kidney.axes, strict=True))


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
