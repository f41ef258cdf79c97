"""Filling an organ with cysts."""

from __future__ import annotations

import numpy as np

from renal_core.volume import Array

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
    starts = np.ceil(centres - reaches).astype(int).clip(0)
    stops = np.minimum(centres + reaches.astype(int) + 1, label.shape)
    for centre, reach, start, stop, level, wall in zip(
        centres, reaches, starts, stops, levels, walls, strict=True
    ):
        box = tuple(map(slice, start, stop))
        z, y, x = (
            np.square((np.arange(part.start, part.stop) - at) / by, dtype=np.float32)
            for part, at, by in zip(box, centre, reach, strict=True)
        )
        distance, owner = z[:, None, None] + y[:, None] + x, label[box]
        ball = distance <= 1
        cyst = ball & (owner == organ)
        if bulging and np.count_nonzero(cyst) > 0.6 * np.count_nonzero(ball):
            cyst |= ball & (owner == 0)
        owner[cyst] = organ
        signal[box][cyst] = np.where(distance[cyst] < wall, level, wall_level)
