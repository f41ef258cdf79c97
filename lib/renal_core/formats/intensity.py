"""Stored values to real ones, without a full-size float array where integers will do."""

from __future__ import annotations

import numpy as np

from renal_core.volume import Array


def rescaled(stored: Array, slope: float, intercept: float) -> Array:
    """``stored * slope + intercept``, as int16 if that is exact. May overwrite ``stored``."""
    if slope == 1 and intercept == 0:
        return stored
    whole = stored.dtype.kind in "iu" and slope % 1 == 0 and intercept % 1 == 0
    if whole:
        ends = np.array([stored.min(), stored.max()], float) * slope
        whole = np.abs([*ends, *(ends + intercept), slope, intercept]).max() < 2**15
    kind = np.int16 if whole else np.float32
    values: Array = stored.astype(kind, copy=False)
    if slope != 1:
        values *= kind(slope)
    values += kind(intercept)
    return values
