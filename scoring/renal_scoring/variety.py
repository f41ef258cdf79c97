"""A few numbers that describe a case, so that like cases are not served in a row."""

from __future__ import annotations

import numpy as np

from renal_core.volume import Array
from renal_infers.segmenter import Segmentation

FEATURES = 8


def features(segmentation: Segmentation) -> Array:
    """Sizes, enhancement and image quality, scaled so that 1 is a clear difference."""
    crops = segmentation.crops
    if not crops:
        return np.zeros(FEATURES, np.float32)
    image = np.concatenate([crop.image.array.ravel() for crop in crops])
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
