"""Cysts within an organ, and fluid outside any."""

from __future__ import annotations

import numpy as np

from renal_core.masks import dilate
from renal_core.volume import Array, Box

_MOST_CYSTS = 1300
_SMALLEST_MM = 2.0


def paint_cysts(
    signal: Array,
    label: Array,
    organ: int,
    spacing_mm: Array,
    crowding: float,
    rng: np.random.Generator,
) -> None:
    """In place. ``crowding`` is the cysts' summed volume as a share of the organ's.

    Most are bright; some have bled, and are dark. Those at the surface bulge, and become part of
    the organ.
    """
    inside = np.flatnonzero(label == organ)
    if not inside.size:
        return
    volume = inside.size * spacing_mm.prod()
    typical_mm = np.cbrt(volume) * rng.uniform(0.035, 0.1)
    radii = typical_mm * np.exp(rng.normal(0, rng.uniform(0.3, 0.65), _MOST_CYSTS))
    radii = radii.clip(_SMALLEST_MM, 0.3 * np.cbrt(volume))
    radii = np.sort(radii[np.cumsum(4.19 * radii**3) < crowding * volume])
    centres = np.stack(np.unravel_index(rng.choice(inside, len(radii)), label.shape), axis=1)
    reaches = radii[:, None] * np.exp(rng.normal(0, 0.12, (len(radii), 3))) / spacing_mm
    fluid, bled = rng.uniform(0.85, 1.35), rng.random(len(radii)) < rng.uniform(0, 0.25)
    levels = fluid * (1 - rng.uniform(0, 0.3) * rng.random(len(radii)))
    levels[bled] *= rng.uniform(0.1, 0.7, bled.sum())
    walls = (1 - rng.uniform(0, 1.6) * (rng.random() < 0.75) / radii) ** 2
    wall_level, bulging = rng.uniform(0.15, 0.5), rng.random() < 0.7
    for centre, reach, level, wall in zip(centres, reaches, levels, walls, strict=True):
        box, distance = _ellipsoid(centre, reach, label.shape)
        owner = label[box]
        ball = distance <= 1
        cyst = ball & (owner == organ)
        if bulging and np.count_nonzero(cyst) > 0.6 * np.count_nonzero(ball):
            cyst |= ball & (owner == 0)
        owner[cyst] = organ
        signal[box][cyst] = np.where(distance[cyst] < wall, level, wall_level)


def paint_fluid(
    signal: Array, label: Array, spacing_mm: Array, front: int, rng: np.random.Generator
) -> None:
    """In place: a full bladder or stomach, or a cystic mass, which is not a kidney.

    It lies in the front of the body, which is the start of the axis ``front``.
    """
    organs = np.argwhere(label[::4, ::4, ::4]) * 4
    centre = organs.mean(axis=0) + rng.normal(0, 55, 3) / spacing_mm
    centre[front] = np.percentile(organs[:, front], rng.uniform(2, 30))
    size_mm, level = rng.uniform(25, 65), rng.uniform(0.8, 2.0)
    for _ in range(rng.integers(1, 4)):
        middle = centre + rng.normal(0, 0.35 * size_mm, 3) / spacing_mm
        reach = size_mm * rng.uniform(0.7, 1.25, 3) / spacing_mm
        box, distance = _ellipsoid(middle, reach, label.shape)
        free = (distance < 1) & ~dilate(dilate(label[box] > 0))
        signal[box][free] = np.where(distance[free] < 0.93, level, 0.3)


def _ellipsoid(centre: Array, reach: Array, shape: tuple[int, ...]) -> tuple[Box, Array]:
    """A box around it, and there the squared distance from its centre: 1 on its surface."""
    box = tuple(
        slice(min(max(int(at - by) + 1, 0), size), min(max(int(at + by) + 1, 0), size))
        for at, by, size in zip(centre.tolist(), reach.tolist(), shape, strict=True)
    )
    z, y, x = (
        np.square((np.arange(part.start, part.stop) - at) / by, dtype=np.float32)
        for part, at, by in zip(box, centre, reach, strict=True)
    )
    return box, z[:, None, None] + y[:, None] + x
