"""A few numbers that describe a case, so that like cases are not served in a row."""

from __future__ import annotations

import numpy as np

from renal_core.volume import Array
from renal_infers.ct import CtSegmentation
from renal_infers.segmenter import Crop, Segmentation

FEATURES = 8


def features(segmentation: Segmentation) -> Array:
    """Sizes, enhancement and image quality, scaled so that 1 is a clear difference."""
    crops = segmentation.crops
    if not crops:
        return np.zeros(FEATURES, np.float32)
    image = np.concatenate([crop.image.array.ravel() for crop in crops])
    if not isinstance(segmentation, CtSegmentation):
        return _of_any_image(image, crops)
    kidney, lesion, tumor = np.concatenate([c.probability.reshape(3, -1) for c in crops], axis=1)
    parenchyma, cyst = kidney * (1 - lesion), (lesion - tumor).clip(0)
    volumes = np.log1p([part.sum() * crops[0].image.voxel_ml for part in (parenchyma, tumor, cyst)])
    kidney_hu, tumor_hu = (np.average(image, weights=p**2 + 1e-9) for p in (parenchyma, tumor))
    tumor_spread = np.sqrt(np.average((image - tumor_hu) ** 2, weights=tumor**2 + 1e-9))
    noise = np.median(np.abs(np.diff(crops[0].image.array)))
    slices = np.log(segmentation.label.spacing_mm.max())
    return np.array(
        [*volumes / (1, 1, 2), kidney_hu / 45, tumor_hu / 30, tumor_spread / 15, noise / 6, slices],
        np.float32,
    )


def _of_any_image(image: Array, crops: list[Crop]) -> Array:
    """The size and look of the first region and of the rest, on the image's own scale."""
    believed = np.concatenate(
        [c.probability.reshape(len(c.probability), -1) for c in crops], axis=1
    )
    scaled = (image - image.mean()) / (image.std() + 1e-9)
    found = [
        np.log(np.abs(np.diff(scaled)).mean() + 1e-3) * 4,
        image.mean() / (image.max() + 1e-9) * 8,
    ]
    for part in (believed[0], believed[1:].max(axis=0, initial=0)):
        weights = part**2 + 1e-9
        level = np.average(scaled, weights=weights)
        spread = np.sqrt(np.average((scaled - level) ** 2, weights=weights))
        found += [2 * np.log(part.mean() + 1e-3), 2 * level, 5 * spread]
    return np.array(found, np.float32)
