"""A label as a Slicer segmentation, which carries the names of its values."""

from __future__ import annotations

from pathlib import Path

from renal_core.formats import itk
from renal_core.labels import PALETTE, scheme_of
from renal_core.volume import Volume


def write_seg_nrrd(label: Volume, path: Path) -> None:
    """Absent structures become empty segments, so that a missed one can be painted in."""
    # Slicer crops a whole layer to the extent of its first segment.
    extent = " ".join(f"0 {size - 1}" for size in label.shape)
    lines = [
        "Segmentation_ContainedRepresentationNames:=Binary labelmap|",
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:=0 0 0",
    ]
    for number, (name, structure) in enumerate(scheme_of(label.modality).items()):
        fields = {"ID": name, "Name": name, "LabelValue": structure}
        colour = " ".join(f"{part / 255:.3f}" for part in PALETTE[name])
        fields |= {"Layer": 0, "Extent": extent, "Color": colour}
        lines += [f"Segment{number}_{key}:={value}" for key, value in fields.items()]
    itk.write_nrrd(label, path)
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    path.write_bytes(b"\n".join([header, *map(str.encode, lines), b"", voxels]))
