"""The client code of Slicer's modules, and stand-ins for what Slicer itself does with files."""

import sys
from pathlib import Path

import nrrd
import numpy as np

from renal_core.formats.volumes import write_volume
from renal_core.volume import LPS_TO_RAS, bounding_box

PLUGINS = Path(sys.prefix, "monailabel", "plugins", "slicer")
sys.path += [str(PLUGINS / "MONAILabel"), str(PLUGINS / "MONAILabelReviewer")]

from MONAILabelLib.client import MONAILabelClient, MONAILabelClientException  # noqa: E402
from MONAILabelReviewerLib import ImageDataController  # noqa: E402

__all__ = ["ImageDataController", "MONAILabelClient", "MONAILabelClientException"]

_NOT_SUBMITTED = ("background", "foreground_scribbles", "background_scribbles")


def export_labelmap(segments, grid, path):
    """Submit Label: masks by name become the values 1 to N. Returns the ``label_info``."""
    voxels, label_info = np.zeros(grid.shape, np.int16), []
    for place, (name, mask) in enumerate(segments.items(), start=1):
        if name not in _NOT_SUBMITTED:
            label_info.append({"name": name, "idx": place})
            voxels[mask] = len(label_info)
    write_volume(grid.with_array(voxels), path)
    return label_info


def save_segmentation(segments, grid, path):
    """A segmentation node's file: cropped, renumbered, and in layers where segments overlap."""
    box = bounding_box(np.any(list(segments.values()), axis=0))
    part, layers, header = grid.crop(box), [], {}
    for number, (name, mask) in enumerate(segments.items()):
        layer = next((n for n, held in enumerate(layers) if not held[mask[box]].any()), len(layers))
        if layer == len(layers):
            layers.append(np.zeros(part.shape, np.uint8))
        layers[layer][mask[box]] = value = 20 - number
        fields = {"ID": f"Segment_{number}", "Name": name, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{number}_{key}": str(text) for key, text in fields.items()}
    affine, listed = (LPS_TO_RAS @ part.affine)[:3], len(layers) > 1
    header |= {
        "space": "left-posterior-superior",
        "space origin": affine[:, 3],
        "space directions": np.array([[np.nan] * 3] * listed + affine[:, :3].T.tolist()),
        "kinds": ["list"] * listed + ["domain"] * 3,
    }
    nrrd.write(str(path), np.array(layers) if listed else layers[0], header)


def load_segmentation(path):
    """Masks by name."""
    voxels, header = nrrd.read(str(path))
    segments = {}
    while f"{(prefix := f'Segment{len(segments)}')}_ID" in header:
        assert header[f"{prefix}_Layer"] == "0"
        assert list(map(int, header[f"{prefix}_Extent"].split()))[1::2] == [
            size - 1 for size in voxels.shape
        ]
        segments[header[f"{prefix}_Name"]] = voxels == int(header[f"{prefix}_LabelValue"])
    return segments
