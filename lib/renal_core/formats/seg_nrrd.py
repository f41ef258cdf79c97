"""A label as a Slicer segmentation, which carries the names of its values."""

from __future__ import annotations

from pathlib import Path

from renal_core.formats import itk
from renal_core.labels import Ct
from renal_core.volume import Volume

_COLOURS = {
    Ct.kidney_right: "0.34 0.71 0.91",
    Ct.kidney_left: "0 0.62 0.45",
    Ct.tumor: "0.84 0.37 0",
    Ct.cyst: "0.94 0.89 0.26",
}


def write_seg_nrrd(label: Volume, path: Path) -> None:
    """Absent structures become empty segments, so that a missed one can be painted in."""
    # Slicer crops a whole layer to the extent of its first segment.
    extent = " ".join(f"0 {size - 1}" for size in label.shape)
    lines = [
        "Segmentation_ContainedRepresentationNames:=Binary labelmap|",
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:=0 0 0",
    ]
    for number, structure in enumerate(Ct):
        fields = {"ID": structure.name, "Name": structure.name, "LabelValue": structure.value}
        fields |= {"Layer": 0, "Extent": extent, "Color": _COLOURS[structure]}
        lines += [f"Segment{number}_{key}:={value}" for key, value in fields.items()]
    itk.write_nrrd(label, path)
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    path.write_bytes(b"\n".join([header, *map(str.encode, lines), b"", voxels]))
