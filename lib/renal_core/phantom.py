"""Generated abdominal CT with its true label, for the demo and for tests. Not patient data."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from math import cos, sin, sqrt

import numpy as np

from renal_core.labels import Ct
from renal_core.resample import Lattice, resample
from renal_core.volume import Array, Box, Volume

type Triple = tuple[float, float, float]

_AIR, _FAT, _MUSCLE, _MARROW, _BONE = -1000, -100, 52, 190, 700
_ENDLESS = 1e4

#: Its centre and radii.
LIVER: tuple[Triple, Triple] = (62, 22, 112), (72, 66, 72)


@dataclass(frozen=True)
class Phantom:
    """What to put in a generated abdomen."""

    seed: int = 0
    kidneys: tuple[str, ...] = ("right", "left")
    tumors: tuple[tuple[str, float], ...] = ()
    """The side and diameter in mm of each."""
    cysts: tuple[tuple[str, float], ...] = ()
    contrast: bool = True
    shape: tuple[int, int, int] = (256, 256, 72)
    spacing_mm: Triple = (1.4, 1.4, 3.0)

    def render(self) -> tuple[Volume, Volume]:
        """The scan and its label, stored as a scanner would: rows to the back, slices upward."""
        canvas = _Canvas(self)
        _paint_trunk(canvas)
        for side in self.kidneys:
            _paint_kidney(canvas, side)
        return canvas.finished(), canvas.label


DEMO_PHANTOMS = {
    "phantom_tumour_and_cyst": Phantom(1, tumors=(("left", 36),), cysts=(("right", 20),)),
    "phantom_two_tumours": Phantom(2, tumors=(("right", 48), ("left", 24))),
    "phantom_healthy": Phantom(3),
    "phantom_no_contrast": Phantom(4, contrast=False),
    "phantom_one_kidney": Phantom(5, kidneys=("left",), tumors=(("left", 28),)),
}


class _Canvas:
    def __init__(self, phantom: Phantom) -> None:
        self.phantom = phantom
        self.rng = np.random.default_rng(phantom.seed)
        affine = np.diag([*np.multiply(phantom.spacing_mm, (-1, -1, 1)), 1.0])
        affine[:3, 3] = -affine[:3, :3] @ (np.array(phantom.shape) - 1) / 2
        self.hu = np.full(phantom.shape, _AIR, np.float32, order="F")
        self.label = Volume(np.zeros(phantom.shape, np.uint8, order="F"), affine)

    def enhanced(self, plain_hu: float, contrast_hu: float) -> float:
        return contrast_hu if self.phantom.contrast else plain_hu

    def around(self, centre: Array, reach: Array) -> tuple[Box, list[Array]]:
        """A box of voxels, and their x, y and z from the centre, shaped to broadcast."""
        ends = np.sort(self.label.to_indices(np.array([centre - reach, centre + reach])), axis=0)
        ends = np.clip(np.add(ends, [[0], [2]]), 0, self.hu.shape).astype(int)
        box = tuple(slice(start, stop) for start, stop in ends.T)
        scale, origin = np.diag(self.label.affine), self.label.affine[:3, 3]
        return box, [
            (index * scale[axis] + origin[axis] - centre[axis]).astype(np.float32)
            for axis, index in enumerate(np.ogrid[box])
        ]

    def blob(self, centre: Triple | Array, radii: Triple, hu: float) -> None:
        box, offsets = self.around(np.array(centre), np.array(radii))
        self.hu[box][_radius(offsets, radii) <= 1] = hu

    def texture(self, box: Box, size_mm: float) -> Array:
        """Smooth noise of about unit strength."""
        shape = self.hu[box].shape
        step = self.label.spacing_mm / size_mm
        knots = self.rng.normal(0, 1.8, (shape * step).astype(int) + 2)
        return resample(knots, Lattice(np.zeros(3), step, shape))

    def finished(self) -> Volume:
        """Blur and noise, a slice at a time."""
        stored = np.empty(self.hu.shape, np.int16, order="F")
        for index, plane in enumerate(self.hu.T):
            noisy = plane + 22 * self.rng.standard_normal(plane.shape, np.float32)
            padded = np.pad(noisy, 1, mode="edge")
            rows = padded[:-2] + 4 * padded[1:-1] + padded[2:]
            stored.T[index] = (rows[:, :-2] + 4 * rows[:, 1:-1] + rows[:, 2:]) / 36
        return Volume(stored, self.label.affine, modality="CT")


def _radius(offsets: list[Array], radii: Triple) -> Array:
    """1 on the surface of an ellipsoid."""
    return np.asarray(
        np.sqrt(sum((at / float(by)) ** 2 for at, by in zip(offsets, radii, strict=True)))
    )


def _paint_trunk(canvas: _Canvas) -> None:
    rng = canvas.rng
    for width, depth, hu in (
        (168, 120, 20),
        (166, 118, _FAT),
        (151, 103, _MUSCLE),
        (141, 94, _FAT),
    ):
        canvas.blob((0, 0, 0), (width, depth, _ENDLESS), hu)
    for _ in range(90):
        centre = rng.uniform((-95, 25, -220), (95, 62, 40))
        radii = rng.uniform((8, 8, 12), (17, 14, 35))
        canvas.blob(centre, tuple(radii), canvas.enhanced(35, 85))
        canvas.blob(centre, tuple(radii - 3), int(rng.choice([15, 30, 50, _AIR])))
    canvas.blob(*LIVER, canvas.enhanced(58, 112))
    canvas.blob((-100, -18, 108), (30, 44, 48), canvas.enhanced(48, 125))  # Spleen.
    canvas.blob((-45, 48, 100), (38, 30, 50), 25)  # Stomach.
    canvas.blob((-10, 4, 0), (10, 10, _ENDLESS), canvas.enhanced(42, 230))  # Aorta.
    canvas.blob((20, 6, 0), (12, 8, _ENDLESS), canvas.enhanced(40, 125))  # Vena cava.
    for sign in (-1, 1):
        canvas.blob((sign * 30, -80, 0), (29, 21, _ENDLESS), _MUSCLE)
        canvas.blob((sign * 31, -32, -130), (15, 19, 190), _MUSCLE)  # Psoas.
    canvas.blob((0, -28, 0), (21, 17, _ENDLESS), 85)
    for level in range(-600, 600, 35):
        for place, size in (
            ((0, -28), (22, 18, 17)),
            ((0, -55), (17, 14, 14)),
            ((0, -78), (4, 16, 11)),
        ):
            canvas.blob((*place, level), size, _BONE)
        canvas.blob((0, -28, level), (19, 15, 15), _MARROW)
    canvas.blob((0, -54, 0), (9, 8, _ENDLESS), 25)


def _paint_kidney(canvas: _Canvas, side: str) -> None:
    rng, phantom, sign = canvas.rng, canvas.phantom, 1 if side == "right" else -1
    centre = np.array([sign * 76, -36, -10 if side == "right" else 2]) + rng.uniform(-3, 3, 3)
    width, thickness, length = (np.array([29, 24, 54]) * rng.uniform(0.92, 1.08)).tolist()
    box, (x, y, z) = canvas.around(centre, np.array([85.0, 85.0, 95.0]))
    hu, label = canvas.hu[box], canvas.label.array[box]
    # The upper pole leans to the spine, and the hilum faces forwards and inwards.
    outward, forward = sign * x + 0.2 * z + 7 * (z / length) ** 2, y + 0.12 * z
    u, v = 0.8 * outward - 0.6 * forward, 0.6 * outward + 0.8 * forward
    radius = _radius([u, v, z], (width, thickness, length))
    sinus = _radius([u + 0.55 * width, v, z], (0.7 * width, 0.3 * thickness, 0.42 * length))
    hu[radius < 1.15] = _FAT
    parenchyma = (radius <= 1) & (sinus > 1)
    hu[parenchyma] = canvas.enhanced(34, rng.uniform(165, 205))
    label[parenchyma] = Ct[f"kidney_{side}"]
    for level, angle in product((-0.6, -0.3, 0, 0.3, 0.6), (-1.5, 0, 1.5)):
        ring, turn = 0.55 * sqrt(1 - level**2), angle + rng.uniform(-0.3, 0.3)
        at = ring * width * cos(turn), ring * thickness * sin(turn), level * length
        pyramid = _radius([u - at[0], v - at[1], z - at[2]], (6.5, 6, 7)) <= 1
        hu[pyramid & parenchyma] = canvas.enhanced(30, 115)
    hu[(sinus <= 1) & (radius <= 1)] = -60
    canvas.blob(
        np.add(centre, (-sign * 34, 22, 0)), (26, 4, 4), canvas.enhanced(40, 160)
    )  # Renal vein.

    lesions = [(Ct.tumor, *item) for item in phantom.tumors] + [
        (Ct.cyst, *i) for i in phantom.cysts
    ]
    own = [(kind, diameter) for kind, on, diameter in lesions if on == side]
    for (kind, diameter), level in zip(own, (-0.4, 0.5, 0.05), strict=False):
        rim = 0.9 * width * sqrt(1 - level**2)
        distance = _radius([u - rim, v, z - level * length], (diameter / 2,) * 3)
        inside = distance + (kind == Ct.tumor) * 0.03 * canvas.texture(box, 12) <= 1
        mottled = canvas.enhanced(36, 92) + canvas.enhanced(4, 24) * canvas.texture(box, 6)
        hu[inside] = mottled[inside] if kind == Ct.tumor else 8
        label[inside] = kind
