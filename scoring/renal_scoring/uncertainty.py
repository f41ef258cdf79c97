"""How much correcting a label is likely to need."""

from __future__ import annotations

from renal_infers.segmenter import Segmentation

_KIDNEY, _TUMOR = 0, 2
_SMOOTH_ML = 0.3


def uncertainty(segmentation: Segmentation) -> float:
    """The expected value of 2 − kidney Dice − tumour Dice, by the network's own probabilities."""
    if not segmentation.crops:
        return 1.0
    error = 0.0
    for region in (_KIDNEY, _TUMOR):
        overlap = total = _SMOOTH_ML
        for crop in segmentation.crops:
            believed = crop.probability[region]
            drawn = crop.decided[: region + 1].min(axis=0) > 0.5
            overlap += 2 * believed[drawn].sum() * crop.image.voxel_ml
            total += (believed.sum() + drawn.sum()) * crop.image.voxel_ml
        error += 1 - overlap / total
    return float(error)
