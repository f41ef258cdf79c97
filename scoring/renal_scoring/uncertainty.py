"""How much correcting a label is likely to need, and where."""

from __future__ import annotations

import numpy as np

from renal_core.resample import resample
from renal_core.volume import Array, Volume
from renal_infers.segmenter import Crop, Segmentation

_KIDNEY, _TUMOR = 0, 2
_SMOOTH_ML = 0.3

#: When no kidney is found, either the scan holds none or the whole label is missing.
_NOTHING_FOUND = 1.0

_DOUBTFUL_SLICES = 3
_SLICES_APART_MM = 12.0


def uncertainty(segmentation: Segmentation) -> float:
    """The expected value of 2 − kidney Dice − tumour Dice, by the network's own probabilities."""
    if not segmentation.crops:
        return _NOTHING_FOUND
    error = 0.0
    for region in (_KIDNEY, _TUMOR):
        overlap = total = _SMOOTH_ML
        for crop in segmentation.crops:
            believed, drawn = crop.probability[region], crop.drawn[region]
            overlap += 2 * believed[drawn].sum() * crop.image.voxel_ml
            total += (believed.sum() + drawn.sum()) * crop.image.voxel_ml
        error += 1 - overlap / total
    return float(error)


def doubt(crop: Crop) -> Array:
    """For each voxel, from 0 to 1, how far the network disagrees with what was drawn.

    Every outline is unsure by a voxel, so the kidney's counts for less than a lesion's.
    """
    kidney, lesion, tumor = np.abs(crop.probability - crop.drawn)
    return np.asarray(np.maximum(kidney, 2 * np.maximum(lesion, tumor)).clip(0, 1) ** 2)


def uncertainty_map(segmentation: Segmentation) -> Volume:
    """``doubt`` on the scan's own grid, from 0 to 255."""
    result = segmentation.label.with_array(np.zeros(segmentation.label.shape, np.uint8, order="F"))
    for crop in segmentation.crops:
        result.canonical().array[crop.box] = 255 * resample(
            doubt(crop), crop.lattice.inverse(crop.box)
        )
    return result


def doubtful_slices(segmentation: Segmentation) -> list[dict[str, int]]:
    """The ``axis`` and ``index``, in the scan's grid, of a few axial slices to look at first."""
    label = segmentation.label
    axis = int(np.abs(label.affine[2, :3] / label.spacing_mm).argmax())
    levels = []
    for crop in segmentation.crops:
        for level, amount in enumerate(doubt(crop).sum(axis=(1, 2))):
            at = label.to_indices(crop.image.to_mm(np.array([level, 0, 0])))[axis]
            levels.append((amount, int(np.clip(round(at), 0, label.shape[axis] - 1))))
    chosen: list[int] = []
    for _, index in sorted(levels, reverse=True):
        if all(abs(index - other) * label.spacing_mm[axis] >= _SLICES_APART_MM for other in chosen):
            chosen.append(index)
    return [{"axis": axis, "index": index} for index in chosen[:_DOUBTFUL_SLICES]]
