"""How else the same anatomy could look on CT: other phases, doses, kernels and slices."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renal_trainers.sampling import Patches, Pool, blur, each

#: Unenhanced kidney, in HU.
PLAIN_KIDNEY_HU = 33.0

#: This share of patches keeps its values, since readers draw a kidney's edge by them.
_AS_SCANNED = 0.3


def vary(patches: Patches, pool: Pool, rng: np.random.Generator) -> None:
    """Change the images in place. Region 0 must be the kidney with its lesions."""
    count = len(patches.image)
    varied = rng.random(count) >= _AS_SCANNED

    def uniform(low: float, high: float, chance: float = 1.0, otherwise: float = 0.0) -> Tensor:
        drawn = np.where(
            varied & (rng.random(count) < chance), rng.uniform(low, high, count), otherwise
        )
        return each(pool.tensor(drawn))

    plain = uniform(1, 1, chance=0.2)
    enhancement = torch.lerp(uniform(0.3, 1.5, 0.35, 1.0), uniform(0, 0.06), plain)
    image = with_enhancement(
        patches.image,
        patches.target[..., 0],
        enhancement,
        kidney_hu=PLAIN_KIDNEY_HU + uniform(-8, 8),
        tissue_hu=uniform(38, 62),
        keep_bone=uniform(1, 1, chance=0.7),
    )
    # Without contrast, a lesion inside the outline cannot be seen, so missing it costs little.
    patches.known[..., 1:] *= 1 - 0.8 * plain[..., None] * patches.target[..., 1:]

    image = torch.lerp(image, blur(image), uniform(-0.9, 1.0, chance=0.6))
    image = torch.lerp(image, _across_slices(image), uniform(0, 1, chance=0.2))
    noise = torch.randn_like(image)
    noise = torch.lerp(noise, 2.6 * blur(noise), uniform(0, 1))
    fine = (1.3 / pool.stage.spacing_mm[1]) ** 0.7  # Larger pixels average noise away.
    sigma = uniform(0, 12, 0.5) + uniform(10, 35, 0.12) + plain * uniform(4, 16)
    image = image + noise * sigma * fine
    shift = uniform(-20, 20, 0.5) * (1 - 0.5 * plain)
    patches.image = (image * uniform(0.85, 1.15, 0.5, 1.0) + shift).clamp(*pool.window)


def with_enhancement(
    image: Tensor,
    kidney: Tensor,
    factor: Tensor,
    *,
    kidney_hu: Tensor,
    tissue_hu: Tensor,
    keep_bone: Tensor,
) -> Tensor:
    """Scale what contrast added to the image: by 0 for a plain scan, by 1 for no change.

    A curve applied to each voxel would move the apparent edge of a bright organ outwards. So the
    curve is applied to the darkest and brightest value around each voxel, and the voxel keeps its
    place between the two.
    """
    near_kidney = _brightest(kidney)
    plain = torch.lerp(tissue_hu.expand_as(image), kidney_hu.expand_as(image), near_kidney)
    dark, bright = -_brightest(-image), _brightest(image)
    bone = keep_bone * (1 - _brightest(near_kidney)) * ((bright - 200) / 60).clamp(0, 1)

    def curve(values: Tensor) -> Tensor:
        return values - (1 - factor) * (1 - bone) * functional.relu(values - plain)

    place = (image - dark) / (bright - dark).clamp(min=1e-3)
    return torch.lerp(curve(dark), curve(bright), place)


def _brightest(image: Tensor) -> Tensor:
    """The maximum over 3×3 pixels."""
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :].maximum(padded[..., 1:-1, :]).maximum(padded[..., 2:, :])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def _across_slices(image: Tensor) -> Tensor:
    padded = torch.cat([image[:, :1], image, image[:, -1:]], dim=1)
    return (padded[:, :-2] + 2 * image + padded[:, 2:]) / 4
