"""How strongly each place in a section echoes, in decibels above the liver.

Every level and texture is drawn anew for each frame, from ranges wider than patients have, so that
a network must go by the kidney's build and not by any one look.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import cos, sin

import cv2
import numpy as np

from renal_core.labels import Us
from renal_core.volume import Array
from renal_trainers.us.probe import RAYS, Section
from renal_trainers.us.textures import layers, mix, noise, step

#: In units of ``Section.density``: about −25 HU.
_FAT_BELOW = 0.25
_FLUID_DB = -28.0


@dataclass(frozen=True, eq=False)
class Tissues:
    echo_db: Array
    fluid: Array
    """The share of each place that lets sound through unweakened."""
    barrier: Array
    """The share that is bone or gas."""
    label: Array


def random_tissues(section: Section, rng: np.random.Generator) -> Tissues:
    kidney = step(section.under_capsule_mm, 0, 1.5)
    wall = _wall(section, rng) * (1 - kidney)
    deep = (1 - kidney) * (1 - wall)
    gland, fluid = step(section.gland, 0.5, 0.4), step(section.fluid, 0.45, 0.4) * deep
    fluid = np.maximum(fluid, _gall_bladder(section, rng) * deep)
    lean = step(section.density, _FAT_BELOW, 0.15)
    bowel = step(noise(rng, 14, 14), rng.uniform(0.3, 2.5), 0.5) * (1 - gland)
    beside = step(section.under_capsule_mm, -12, 4) * step(noise(rng, 7, 9), 0.5, 0.5)
    gas = step(noise(rng, 3, 6) * np.maximum(bowel, beside), rng.uniform(0.7, 2.4), 0.4)
    barrier = np.maximum(step(section.barrier, 0.45, 0.4), gas) * deep

    fat_db = rng.triangular(-2, 3, 12)
    echo = mix(_fibrous(rng, fat_db), _fibrous(rng, rng.uniform(-7, 3)), lean)
    echo = mix(echo, _bowel(rng), bowel)
    echo = mix(echo, _gland(rng), gland)
    echo += _sheen(lean + gland, rng, 14) + _sheen(fluid, rng, 22)
    echo += _perirenal(section, rng) * (1 - 0.7 * gland)
    echo += _glints(beside, rng) * (1 - 0.7 * gland) + barrier * rng.uniform(0, 14)
    echo = mix(echo, _FLUID_DB, fluid)
    echo = mix(echo, _body_wall(section, wall, rng), wall) + _sheen(wall, rng, 16)
    renal, sinus, urine = _kidney(section, rng, fat_db)
    echo = mix(echo, renal, kidney) + _capsule(section, rng)
    echo += _sheen(np.maximum.accumulate(barrier), rng, 26)

    label = np.where(sinus > 0.5, Us.central_complex, Us.parenchyma) * (kidney > 0.5)
    return Tissues(echo, fluid + urine * kidney, barrier, label.astype(np.uint8))


def _fibrous(rng: np.random.Generator, level_db: float) -> Array:
    """Fat or muscle: patchy, and crossed by bright septa."""
    septa = np.maximum(layers(rng, 0.45), -0.5) * step(noise(rng, 9, 12), -0.3, 2.5)
    patches = noise(rng, 7, 9) * rng.uniform(0.5, 3) + noise(rng, 1.2, 2.2) * rng.uniform(0.3, 2.2)
    return np.asarray(level_db + patches + septa * rng.uniform(2, 8))


def _bowel(rng: np.random.Generator) -> Array:
    grain = rng.choice((0.8, 1.3, 2.2))
    mottle = noise(rng, grain, 1.4 * grain) * rng.uniform(2, 5.5)
    return np.asarray(rng.uniform(-2, 10) + mottle + noise(rng, 4, 5) * rng.uniform(1, 4))


def _gland(rng: np.random.Generator) -> Array:
    """Liver or spleen, with vessels too small for CT to show."""
    vessels = step(noise(rng, 2, 3), rng.uniform(2.1, 3.5), 0.5)
    even = noise(rng, 7, 9) * rng.uniform(0.3, 1.5) + noise(rng, 0.8, 1.1) * rng.uniform(0, 1.2)
    even += noise(rng, 14, 14) * rng.uniform(0, 2.5)
    tracts = np.maximum(noise(rng, 1.2, 2.2) - rng.uniform(1.6, 3), 0) * 12
    return np.asarray(
        rng.uniform(-4, 4) + even + tracts - vessels * rng.uniform(0, 14) + _sheen(vessels, rng, 16)
    )


def _wall(section: Section, rng: np.random.Generator) -> Array:
    """The share of the body wall, which the probe presses into layers."""
    thickness_mm = rng.triangular(8, 18, 55) * (1 + 0.12 * noise(rng, 12, 16)[0])
    return step(thickness_mm - section.fan.depths_mm, 0, 2)


def _body_wall(section: Section, wall: Array, rng: np.random.Generator) -> Array:
    """Bright layers of fat, over a darker muscle."""
    sheets = layers(rng, 0.1) * rng.uniform(2, 6.5) + noise(rng, 4, 30) * rng.uniform(1, 4)
    through = section.fan.depths_mm / (wall.sum(axis=0).max() * section.fan.step_mm + 1)
    muscle = step(through + 0.1 * noise(rng, 12, 16), rng.uniform(0.35, 1), 0.08)
    return mix(rng.uniform(1, 13) + sheets, rng.uniform(-4, 4) + sheets * 0.4, muscle)


def _gall_bladder(section: Section, rng: np.random.Generator) -> Array | float:
    """Now and then, an oval of fluid: CT patients seldom offer a full one to the probe."""
    if rng.random() > 0.2:
        return 0.0
    points = section.fan.points_mm
    down, across = points - points[:, rng.integers(25, 90), rng.integers(RAYS), None, None]
    turn, width_mm = rng.uniform(0, np.pi), rng.uniform(5, 17)
    along = (down * cos(turn) + across * sin(turn)) / rng.uniform(1, 3)
    radius_mm = np.hypot(along, across * cos(turn) - down * sin(turn))
    return step(width_mm - radius_mm + noise(rng, 7, 9), 0, 2)


def _perirenal(section: Section, rng: np.random.Generator) -> Array:
    """A rim of fat, in places, which is brightest where it faces the probe."""
    rim = step(section.under_capsule_mm + 2 * noise(rng, 9, 12), -rng.uniform(0, 7), 3)
    return np.asarray(rim * _facing(section) * rng.uniform(-2, 13))


def _glints(beside: Array, rng: np.random.Generator) -> Array:
    """Ragged bright patches that are no sinus, above all beside the kidney."""
    patches = np.maximum(beside * rng.random(), step(noise(rng, 4, 5), rng.uniform(1.6, 3), 0.6))
    return np.asarray(patches * np.maximum(1 + 0.6 * noise(rng, 1.2, 2.2), 0) * rng.uniform(4, 16))


def _capsule(section: Section, rng: np.random.Generator) -> Array:
    line = np.maximum(1 - np.abs(section.under_capsule_mm + 1) / rng.uniform(1.3, 2.6), 0)
    strength = np.maximum(rng.uniform(0, 13) + 4 * noise(rng, 7, 9), 0)
    return np.asarray(line * _facing(section) ** 2 * strength)


def _facing(section: Section) -> Array:
    """From 0 where the capsule runs along the beam, to 1 where it lies across it."""
    smooth = cv2.blur(section.under_capsule_mm, (3, 3))
    return np.asarray(np.minimum(np.abs(_slope(smooth)) / section.fan.step_mm, 1))


def _kidney(section: Section, rng: np.random.Generator, fat_db: float) -> tuple[Array, ...]:
    """Its echoes, and the shares of central complex and of fluid.

    The complex takes about the share that it has in the Open Kidney outlines: 0.17 to 0.44 of a
    long section, and 0.09 to 0.34 of a short one.
    """
    diseased = rng.random() < 0.07
    cortex_db = rng.uniform(0, 6) if diseased else min(rng.uniform(-11, 2), fat_db - 1)
    # Only a section near a pole or the surface misses the sinus.
    edge = min(rng.uniform(0.55, 0.9), max(0.78 * float(section.centrality.max()), 0.6))
    centrality = section.centrality + noise(rng, 3, 3) * rng.uniform(0.03, 0.16)
    centrality *= 1 + noise(rng, 9, 12) * rng.uniform(0, 0.18)
    sinus = step(centrality, edge, rng.uniform(0.08, 0.3))
    medulla = step(section.centrality, 0.3, 0.15) * step(noise(rng, 3, 3), 0.5, 0.7)
    cortex = cortex_db + noise(rng, 4, 5) * rng.uniform(0.2, 1.2) - medulla * rng.uniform(0, 7)
    cortex += noise(rng, 12, 16) * rng.uniform(0, 2.6)
    grain = rng.choice((0.8, 1.2, 1.6))
    patchy = noise(rng, grain, 1.5 * grain) * rng.uniform(0.2, 0.8) + 1
    echo = mix(cortex, cortex_db + rng.triangular(1, 5, 17) * patchy, sinus)
    urine = np.zeros_like(echo)
    if rng.random() < 0.05:
        urine = step(centrality, edge + rng.uniform(0.15, 0.35), 0.08)
    elif rng.random() < 0.06:
        urine = step(noise(rng, 7, 7), rng.uniform(1.3, 2), 0.15)
    return mix(echo, _FLUID_DB, urine), sinus, urine


def _sheen(share: Array, rng: np.random.Generator, most_db: float) -> Array:
    """The mirror-like echo of a boundary that lies across the beam."""
    edge = np.minimum(2 * np.abs(_slope(cv2.blur(share, (3, 1)))), 1)
    return np.asarray(edge * np.maximum(rng.uniform(0.2, 1) + 0.25 * noise(rng, 7, 9), 0) * most_db)


def _slope(values: Array) -> Array:
    """The change along the beam, for each sample."""
    return cv2.Sobel(values, -1, 0, 1, ksize=1, scale=0.5)
