"""Generated kidney cortex in the colours of PAS, with all eight classes. It is not real tissue."""

from __future__ import annotations

import cv2
import numpy as np

from renal_core.labels import Pas
from renal_core.structures import parted
from renal_core.volume import Array

_GLASS, _MEMBRANE, _NUCLEUS = (243, 241, 243), (178, 62, 150), (84, 70, 140)
_CYTOPLASM, _STROMA, _SCAR = (214, 176, 212), (222, 170, 205), (200, 104, 172)

#: The radii in µm of the round structures, which take turns on a grid.
_ROUND = (
    (Pas.glomerulus, 70, 105),
    (Pas.artery, 30, 60),
    (Pas.sclerotic_glomerulus, 50, 75),
    (Pas.glomerulus, 70, 105),
    (Pas.empty_bowman_space, 50, 75),
)
_ROUND_PITCH, _TUBULE_PITCH = 300, 52

#: From the edge of a structure inwards: the depth in µm where each layer starts, its colour, and
#: its nuclei in 10,000 µm².
_LAYERS: dict[int, tuple[tuple[int, tuple[int, int, int], int], ...]] = {
    0: ((0, _GLASS, 0),),
    Pas.glomerulus: ((0, _MEMBRANE, 0), (3, _GLASS, 0), (10, (196, 120, 186), 70)),
    Pas.sclerotic_glomerulus: ((0, _MEMBRANE, 0), (3, _SCAR, 8)),
    Pas.empty_bowman_space: ((0, _MEMBRANE, 0), (3, _GLASS, 0)),
    Pas.tubule: ((0, _MEMBRANE, 0), (2, _CYTOPLASM, 45), (13, _SCAR, 0), (16, _GLASS, 0)),
    Pas.atrophic_tubule: ((0, _MEMBRANE, 0), (5, _CYTOPLASM, 110), (10, _SCAR, 0)),
    Pas.capsule: ((0, (226, 140, 186), 4),),
    Pas.artery: ((0, (190, 132, 180), 40), (19, _MEMBRANE, 0), (23, _GLASS, 0)),
    Pas.interstitium: ((0, _STROMA, 25),),
}
_DEEPEST = 31


def biopsy_phantom(height: int, width: int, seed: int = 0) -> tuple[Array, Array, Array]:
    """The picture, its label and its numbered structures, at 1 µm a pixel.

    Along the top run a strip of glass and the capsule.
    """
    rng = np.random.default_rng(seed)
    areas, kinds = _layout(height, width, rng)
    rows, columns = np.indices((height, width), np.float32)
    columns += 7 * _noise(rng, rows.shape, 70)
    rows += 7 * _noise(rng, rows.shape, 70)
    instances: Array = cv2.remap(
        areas, columns, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE
    )
    whole = kinds[instances]
    instances = parted(instances * (whole != Pas.interstitium) * (whole != 0))
    label = np.where((instances > 0) | (whole == Pas.interstitium), whole, 0).astype(np.uint8)
    return _stained(whole, instances, rng), label, instances


def _layout(height: int, width: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Numbered areas, and the class of each number."""
    seeds = np.ones((height, width), np.uint8)
    seeds[tuple(_scattered(height, width, _TUBULE_PITCH, 0.3, rng).T)] = 0
    distance, nearest = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)
    cells = np.asarray(nearest, np.int32)
    wasted = np.zeros(cells.max() + 1, bool)
    wasted[cells[seeds == 0]] = _noise(rng, seeds.shape, 200)[seeds == 0] > 0.6
    radius = np.where(wasted, 16, 29) * rng.uniform(0.85, 1.15, len(wasted))
    areas = (cells * (distance < radius[cells])).astype(np.int32)
    kinds = [Pas.interstitium.value, *np.where(wasted, Pas.atrophic_tubule, Pas.tubule)[1:]]
    places = _scattered(height - 90, width, _ROUND_PITCH, 0.1, rng) + np.array([90, 0])
    for turn, (row, column) in enumerate(places.tolist(), start=int(rng.integers(len(_ROUND)))):
        kind, least, most = _ROUND[turn % len(_ROUND)]
        size = int(rng.integers(least, most))
        cv2.circle(areas, (column, row), size + 4, [0], cv2.FILLED)
        cv2.circle(areas, (column, row), size, [len(kinds)], cv2.FILLED)
        kinds.append(kind)
    areas[:88], areas[:84], areas[:40] = 0, len(kinds), len(kinds) + 1
    # A sliver of a tubule, left beside something drawn over it, is no tubule.
    areas[np.bincount(areas.ravel())[areas] < 450] = 0
    return areas, np.array([*kinds, Pas.capsule, 0], np.uint8)


def _scattered(
    height: int, width: int, pitch: int, jitter: float, rng: np.random.Generator
) -> Array:
    points = np.mgrid[pitch // 2 : height : pitch, pitch // 2 : width : pitch].reshape(2, -1).T
    moved = points + rng.uniform(-jitter, jitter, points.shape) * pitch
    return np.asarray(moved.clip(0, (height - 1, width - 1)).astype(int))


def _stained(kinds: Array, instances: Array, rng: np.random.Generator) -> Array:
    palette = np.zeros((len(_LAYERS), _DEEPEST + 1, 4), np.float32)
    for kind, layers in _LAYERS.items():
        for start, colour, nuclei in layers:
            palette[kind, start:] = (*colour, nuclei / 10_000)
    depth = cv2.distanceTransform((instances > 0).view(np.uint8), cv2.DIST_L2, 3)
    painted = palette[kinds, depth.clip(0, _DEEPEST).astype(np.uint8)]
    colours, shape = painted[..., :3], kinds.shape
    colours[(kinds == Pas.glomerulus) & (depth > 10) & (_noise(rng, shape, 6) > 0.5)] = _GLASS
    colours[(kinds == Pas.capsule) & (_noise(rng, shape, 3, 50) > 0.7)] = _MEMBRANE
    centres = (rng.random(shape, np.float32) < painted[..., 3]).view(np.uint8)
    colours[cv2.dilate(centres, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))) > 0] = (
        _NUCLEUS
    )
    grain = 1 + 0.2 * _noise(rng, shape, 3) + 0.08 * _noise(rng, shape, 40)
    glass = np.array(_GLASS, np.float32)
    colours = glass + (colours - glass) * grain[..., None]
    return np.asarray(cv2.GaussianBlur(colours.clip(0, 255).astype(np.uint8), (0, 0), 0.7))


def _noise(rng: np.random.Generator, shape: tuple[int, ...], down: int, across: int = 0) -> Array:
    """Smooth noise of about unit size, with features so many pixels wide."""
    knots = rng.standard_normal(
        (shape[0] // down + 2, shape[1] // (across or down) + 2), np.float32
    )
    return cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)
