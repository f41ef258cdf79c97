"""Random fields on a fan's (sample, ray) grid, cut from sheets that are made once."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from renal_core.volume import Array
from renal_trainers.us.probe import RAYS, SAMPLES

_SHEET = 640
_SAMPLE, _RAY = np.indices((SAMPLES, RAYS), np.float32)


@cache
def _sheet(down: float, across: float) -> Array:
    white = np.random.default_rng([round(10 * down), round(10 * across)]).normal(size=[_SHEET] * 2)
    blurred = cv2.GaussianBlur(
        white.astype(np.float32), (0, 0), across, sigmaY=down, borderType=cv2.BORDER_REFLECT
    )
    return np.asarray(blurred / blurred.std())


def noise(rng: np.random.Generator, down: float, across: float) -> Array:
    """Of unit variance, and smooth over so many samples and rays."""
    top, left = rng.integers(_SHEET - SAMPLES, size=2)
    return _sheet(down, across)[top : top + SAMPLES, left : left + RAYS]


def layers(rng: np.random.Generator, slope: float) -> Array:
    """Like ``noise``, in wavy sheets that lie across the beam to within about a slope."""
    rows = (_SAMPLE + rng.normal(0, slope) * _RAY) * rng.uniform(0.7, 1.6)
    rows += rng.normal(0, slope / 150) * (_RAY - RAYS / 2) ** 2
    rows += noise(rng, 12, 16) * (1 + 3 * slope) + rng.uniform(200, 300)
    columns = _RAY * rng.uniform(0.5, 1.8) + rng.uniform(0, 400)
    return cv2.remap(_sheet(0.9, 8), columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)


def step(values: Array, at: float, width: float) -> Array:
    """From 0 to 1, as the values pass a level."""
    return np.asarray(((values - at) * (1 / width) + 0.5).clip(0, 1))


def mix(under: Array, over: Array | float, share: Array) -> Array:
    return np.asarray(under + (over - under) * share)
