"""How tissues known from CT could look on T2-weighted MR. Fluid has a signal of about 1."""

from __future__ import annotations

import numpy as np

from renal_core.labels import Mr
from renal_core.resample import Lattice, resample
from renal_core.volume import Array
from renal_trainers.mr.anatomy import Tissue

_HU = np.arange(-125, 276)

#: Each tissue's range of signal, and of its change with 100 HU of enhancement.
_LOOKS: dict[int, tuple[float, float, float, float]] = {
    Mr.kidney_right: (0.35, 0.9, -0.4, 0.15),
    Mr.liver: (0.1, 0.45, -0.6, 1.8),
    Tissue.spleen: (0.25, 0.85, -0.15, 0.15),
    Tissue.gall_bladder: (0.7, 1.1, -0.5, 0.0),
    Tissue.stomach: (0.2, 1.0, -0.7, 0.0),
    Tissue.vessel: (0.03, 0.5, -0.2, 0.2),
    Tissue.gland: (0.2, 0.5, -0.3, 0.3),
    Tissue.bowel: (0.15, 0.5, -0.4, 0.4),
}
_FAT_SATURATED = 0.62
_ANY_CONTRAST = 0.06


def t2_signal(hu: Array, tissues: Array, spacing_mm: Array, rng: np.random.Generator) -> Array:
    """A random contrast, as one curve from HU to signal for each tissue."""
    saturated, wild = rng.random() < _FAT_SATURATED, rng.random() < _ANY_CONTRAST
    fat = rng.uniform(0.04, 0.25) if saturated else rng.uniform(0.5, 1.0)
    muscle, marrow = rng.uniform(0.07, 0.25), rng.uniform(0.1, 0.45)
    rim = rng.uniform(0.3, 1.1) * (fat + muscle) / 2
    knots = (fat, fat, rim, muscle * 1.3, muscle, marrow, marrow, marrow * 0.4)
    curves = np.tile(np.interp(_HU, (-125, -80, -30, 10, 60, 130, 200, 275), knots), (11, 1))
    rows = (hu.clip(_HU[0], _HU[-1]) - _HU[0]).astype(np.int16)
    sparse_hu, sparse_tissues = hu[::2, ::2, ::2], tissues[::2, ::2, ::2]
    for tissue, (low, high, least, most) in _LOOKS.items():
        own = sparse_hu[sparse_tissues == tissue]
        change = rng.uniform(least, most) * (_HU - (np.median(own) if own.size else 100)) / 100
        level = rng.uniform(0.05, 1) if wild else rng.uniform(low, high)
        curves[tissue] = (level * (1 + change.clip(-0.6, 1.5))).clip(0, 1.1)
    curves[Mr.kidney_left] = curves[Mr.kidney_right] * rng.uniform(0.9, 1.1)
    curves[Tissue.air] = 0.01
    # Whatever is as dark as fat or gas on CT is that, whichever outline it is in.
    curves[1:-1] += (curves[0] - curves[1:-1]) * np.interp(_HU, (-70, -10), (1, 0))
    signal: Array = curves.astype(np.float32)[tissues, rows]
    # Loops of bowel that are full of fluid are what gets taken for cysts.
    fluid = smooth_noise(hu.shape, spacing_mm, rng.uniform(14, 35), rng) - rng.uniform(0, 1)
    filled = (tissues == Tissue.bowel) & (fluid > 0) & (hu > 0)
    signal[filled] += (1 - signal[filled]) * (4 * fluid[filled]).clip(0, 1)
    return signal


def smooth_noise(
    shape: tuple[int, ...], spacing_mm: Array, size_mm: float, rng: np.random.Generator
) -> Array:
    """Of about half a unit's strength."""
    step = np.minimum(spacing_mm / size_mm, 1)
    knots = rng.standard_normal([int(size) + 2 for size in step * shape], np.float32)
    return resample(knots, Lattice(np.zeros(3), step, shape))
