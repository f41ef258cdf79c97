"""How much correcting a label is likely to need, and where."""

from __future__ import annotations

import numpy as np

from renal_core.resample import resample
from renal_core.volume import Array, Volume
from renal_infers.segmenter import Crop, Segmentation

#: The smallest thing worth drawing, in the network's voxels. On CT it is 0.3 mL.
_LEAST_VOXELS = 60

#: When an organ is not found, either the scan lacks it or its whole label is missing.
_NOTHING_FOUND = 1.0

_DOUBTFUL_SLICES = 3
_SLICES_APART_MM = 12.0


def uncertainty(segmentation: Segmentation) -> float:
    """The expected value of 1 − Dice by the network's own probabilities, summed over regions."""
    crops = segmentation.crops
    if not crops:
        return _NOTHING_FOUND
    error = 0.0
    for region in set(range(len(crops[0].probability))) - set(segmentation.unscored):
        believed = np.concatenate([crop.probability[region].ravel() for crop in crops])
        drawn = np.concatenate([crop.drawn[region].ravel() for crop in crops])
        if drawn.any():
            overlap = 2 * believed[drawn].sum() + _LEAST_VOXELS
            error += 1 - overlap / (believed.sum() + drawn.sum() + _LEAST_VOXELS)
        elif region in segmentation.expected:
            error += _NOTHING_FOUND
        else:
            # Leaving a region out is wholly right or wholly wrong, so only its best spot counts.
            # Nearly every scan has a faint one, which the square discounts.
            count = min(_LEAST_VOXELS, believed.size)
            error += np.partition(believed, -count)[-count:].mean() ** 2
    return float(error)


def doubt(crop: Crop) -> Array:
    """For each voxel, from 0 to 1, how far the network disagrees with what was drawn.

    Every outline is unsure by a voxel, so the first region's counts for less than the others'.
    """
    apart = np.abs(crop.probability - crop.drawn)
    apart[1:] *= 2
    return np.asarray(apart.max(axis=0).clip(0, 1) ** 2)


def uncertainty_map(segmentation: Segmentation) -> Volume:
    """``doubt`` on the scan's own grid, from 0 to 255."""
    result = segmentation.label.with_array(np.zeros(segmentation.label.shape, np.uint8, order="F"))
    for crop in segmentation.crops:
        back = crop.lattice.inverse(crop.box)
        segmentation.view(result).array[crop.box] = 255 * resample(doubt(crop), back)
    return result


def doubtful_slices(segmentation: Segmentation) -> list[dict[str, int]]:
    """The ``axis`` and ``index``, in the scan's grid, of a few slices to look at first."""
    label = segmentation.label
    axis = int(
        np.abs(np.linalg.solve(label.affine, segmentation.view(label).affine[:, 0])[:3]).argmax()
    )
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
