"""Making a patch look as if another laboratory had stained and scanned it."""

from __future__ import annotations

import cv2
import numpy as np

from renal_core.volume import Array

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 8) / 256).clip(max=0)

#: Keeps a tile of few colours from having its noise blown up.
_FLOOR = 4e-4


def palette(image: Array) -> Array:
    """The matrix that takes white noise to the optical densities of a tile's tissue."""
    densities = _DENSITY[image[::4, ::4]].reshape(-1, 3)
    tissue = densities[densities.sum(axis=1) >= min(0.4, densities.sum(axis=1).max())]
    values, axes = np.linalg.eigh(tissue.T @ tissue / len(tissue) + _FLOOR * np.eye(3))
    return np.asarray(axes * np.sqrt(values) @ axes.T)


def restained(patch: Array, own: Array, other: Array, rng: np.random.Generator) -> Array:
    """Move a patch from its own palette towards another, then vary dyes, focus and light.

    The change is linear in optical density, so glass stays glass.
    """
    share = rng.choice([0.0, rng.random(), 1.0])
    wanted = own + share * (other - own)
    dyes = np.eye(3) + rng.normal(0, 0.11, (3, 3))
    mixing = wanted @ dyes @ np.linalg.inv(own) * np.exp(rng.normal(0, 0.18))
    density = np.maximum(cv2.transform(cv2.LUT(patch, _DENSITY), mixing), 1e-4)
    typical = float(np.linalg.norm(wanted)) / 1.7
    density = cv2.pow(density / typical, np.exp(rng.normal(0.05, 0.17))) * typical
    light = 256 * rng.uniform(0.9, 1.03) * rng.uniform(0.98, 1.02, 3)
    image = cv2.transform(cv2.exp(-density), np.c_[np.diag(light), np.full(3, -8.0)])
    sharpening = rng.uniform(-0.7, 1.1)
    blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.7, 1.3))
    image = cv2.addWeighted(image, 1 + sharpening, blurred, -sharpening, 0)
    if rng.random() < 0.3:
        image = image + rng.uniform(2, 9) * rng.standard_normal((*patch.shape[:2], 1), np.float32)
    return np.asarray(image.clip(0, 255))
