"""The fan of a probe, and where a sonographer holds it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import cos, sin

import cv2
import numpy as np

from renal_core.volume import Array
from renal_trainers.us.anatomy import Body, Kidney

#: Echoes are worked out at this many depths along this many rays.
SAMPLES, RAYS = 144, 112

#: A section that goes no deeper into the kidney could not be told for one, so fat is drawn there.
_SLIVER_MM = 8.0

_HEADWARDS = np.array([1.0, 0.0, 0.0])


@dataclass(frozen=True)
class Fan:
    radius_mm: float
    """Of the probe's face: small for a phased array, very large for a linear one."""
    half_angle: float
    depth_mm: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Fan:
        depth_mm = rng.triangular(100, 175, 220)
        if rng.random() < 0.08:
            return cls(rng.uniform(3, 15), rng.uniform(0.6, 0.78), depth_mm)
        if rng.random() < 0.03:
            return cls(1000.0, rng.uniform(0.04, 0.06), rng.uniform(90, 120))
        return cls(rng.uniform(38, 68), rng.uniform(0.45, 0.66), depth_mm)

    @cached_property
    def depths_mm(self) -> Array:
        """(samples, 1)"""
        return np.linspace(0, self.depth_mm, SAMPLES, dtype=np.float32)[:, None]

    @property
    def step_mm(self) -> float:
        return self.depth_mm / (SAMPLES - 1)

    @cached_property
    def points_mm(self) -> Array:
        """(2, samples, rays): down and across from the apex."""
        angles = np.linspace(-self.half_angle, self.half_angle, RAYS, dtype=np.float32)
        directions = np.stack([np.cos(angles), np.sin(angles)])[:, None]
        return np.asarray(directions * (self.depths_mm + self.radius_mm))

    def scan_convert(self, rays: Array, rows: int) -> Array:
        """A picture of the fan, from values of shape (samples, rays[, channels])."""
        top, bottom = self.radius_mm * cos(self.half_angle), self.radius_mm + self.depth_mm
        pixel_mm, side = (bottom - top) / rows, bottom * sin(self.half_angle)
        across, down = np.meshgrid(
            np.arange(-side, side, pixel_mm, dtype=np.float32),
            np.linspace(top, bottom, rows, dtype=np.float32),
        )
        ray = (np.arctan2(across, down) / self.half_angle + 1) * ((RAYS - 1) / 2)
        sample = (cv2.magnitude(across, down) - self.radius_mm) / self.step_mm
        return cv2.remap(rays, ray, sample, cv2.INTER_LINEAR)


@dataclass(frozen=True, eq=False)
class Section:
    """What lies at each (sample, ray) of a fan. Shares run from 0 to 1."""

    fan: Fan
    density: Array
    gland: Array
    fluid: Array
    barrier: Array
    under_capsule_mm: Array
    """Negative outside the kidney."""
    centrality: Array
    """0 at the capsule, and about 1 in the middle of the sinus."""


def random_section(body: Body, rng: np.random.Generator, *, of_kidney: bool) -> Section:
    """A long, short or oblique view of a kidney, or else a view of some other organ."""
    fan = Fan.random(rng)
    kidney = body.kidneys[rng.integers(len(body.kidneys))]
    # CT patients are stouter than most: a kidney drawn larger takes the place of its fat.
    swelling = rng.uniform(0.97, 1.3, 3)
    size = rng.uniform(0.68, 1.03) if of_kidney else rng.uniform(0.8, 1.15)
    if of_kidney:
        target, beam, across = _kidney_view(body, kidney, rng)
        nearest = size * np.max(-(kidney.corners_mm * swelling) @ beam) + 8
        depth = min(nearest + rng.triangular(0, 18, 75), max(0.64 * fan.depth_mm, nearest))
    else:
        target = body.sights_mm[rng.integers(len(body.sights_mm))] + rng.normal(0, 15, 3)
        beam = _unit(_unit((body.middle_mm - target) * (0, 1, 1)) + rng.normal((0, 0.6, 0), 0.4))
        across, depth = rng.normal(size=3), rng.uniform(0.25, 0.6) * fan.depth_mm
        kidney = min(body.kidneys, key=lambda k: np.linalg.norm(k.centre_mm - target))
    across = _unit(across - beam * (across @ beam)) * rng.choice((-1, 1))
    angle = fan.half_angle * rng.uniform(-1, 1) * rng.choice((0.45, 1.05))
    aim = float(fan.radius_mm + depth) * np.array([np.cos(angle), np.sin(angle)], np.float32)
    plane = fan.points_mm - aim[:, None, None] + _bends_mm(rng)
    axes = np.stack([beam * rng.uniform(0.92, 1.15), across], axis=1) / size
    points = np.tensordot(axes.astype(np.float32), plane, 1) + _each(target)
    under, hilum = kidney.at((points - _each(kidney.centre_mm)) / _each(swelling))
    if under.max() < _SLIVER_MM:
        under = np.full_like(under, -fan.depth_mm)
    centrality = under / kidney.core_mm + rng.uniform(0.1, 0.7) * hilum
    density, gland, fluid, barrier = body.maps.at(points)
    return Section(fan, density, gland, fluid, barrier, under, centrality)


def _kidney_view(body: Body, kidney: Kidney, rng: np.random.Generator) -> tuple[Array, ...]:
    """The point aimed at, the beam's direction, and roughly the direction across the picture."""
    inwards = np.sign(body.middle_mm[2] - kidney.centre_mm[2])
    from_front = rng.uniform(-1.4, 1.4)
    level = np.array([0, np.sin(from_front), inwards * np.cos(from_front)])
    beam = _unit(level + _HEADWARDS * rng.normal(0, 0.35))
    turn = rng.choice((0, np.pi / 2, rng.uniform(0, np.pi)), p=(0.42, 0.3, 0.28))
    turn += rng.normal(0, 0.15)
    across = np.cos(turn) * kidney.long_axis + np.sin(turn) * np.cross(beam, kidney.long_axis)
    off_centre = rng.normal(0, 4.5, 3) + kidney.long_axis * rng.normal(0, 18)
    return kidney.centre_mm + off_centre, beam, across


def _bends_mm(rng: np.random.Generator) -> Array:
    knots = rng.normal(0, rng.uniform(1, 3.5), (2, 5, 5)).astype(np.float32)
    return np.stack([cv2.resize(k, (RAYS, SAMPLES), interpolation=cv2.INTER_CUBIC) for k in knots])


def _unit(vector: Array) -> Array:
    return np.asarray(vector / np.linalg.norm(vector))


def _each(vector: Array) -> Array:
    return vector.astype(np.float32)[:, None, None]
