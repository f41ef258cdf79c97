"""Two labels of an ultrasound picture or of a tile, compared."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from renal.evaluation.case import overlap_scores
from renal.measuring import measure_label
from renal_core.formats.label_files import onto_grid
from renal_core.labels import IGNORED, scheme_of
from renal_core.volume import Volume

#: For each quantity, where it is in a label's measurements.
_PLACES = {
    "long_axis_mm": ("kidney", "long_axis_mm"),
    "short_axis_mm": ("kidney", "short_axis_mm"),
    "section_area_mm2": ("kidney", "area_mm2"),
    "glomerulus_count": ("glomeruli", "count"),
    "sclerotic_count": ("glomeruli", "sclerotic"),
    "tubule_count": ("tubules", "count"),
}


def compare_pictures(predicted: Volume, reference: Volume) -> dict[str, Any]:
    """Pixels that either label ignores are left out of both. One scale serves for both."""
    grid = reference if reference.calibrated else predicted
    labels = [onto_grid(label, grid) for label in (predicted, reference)]
    ignored = (labels[0].array == IGNORED) | (labels[1].array == IGNORED)
    ours, theirs = (replace(x, array=np.where(ignored, np.uint8(0), x.array)) for x in labels)
    regions = {"kidney": overlap_scores(ours.array > 0, theirs.array > 0)}
    regions = (regions if grid.modality == "US" else {}) | {
        name: overlap_scores(ours.array == value, theirs.array == value)
        for name, value in scheme_of(grid.modality or "").items()
    }
    measured = [_measured(label) for label in (ours, theirs)]
    return {"regions": regions, "detection": [], "predicted": measured[0], "reference": measured[1]}


def picture_values(both: list[dict[str, Any]]) -> Iterator[tuple[str, list[Any], bool]]:
    """Each quantity's two values, and whether the picture cuts off what they measure."""
    for quantity, (group, field) in _PLACES.items():
        parts = [figures.get(group) or {} for figures in both]
        yield quantity, [x.get(field) for x in parts], any(x.get("truncated") for x in parts)


def _measured(label: Volume) -> dict[str, Any]:
    """A class that a tile lacks counts as 0 here, or a miss would drop out of the statistics."""
    if label.modality == "US":
        return measure_label(label)
    from renal_core.labels import Pas
    from renal_core.measurements.biopsy import measure_tile

    return measure_tile(label, frozenset(Pas)) if label.calibrated else {}
