"""Simulated MR scans: real anatomy, enlarged, filled with cysts and cut into thick slices."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from renal_core.labels import Mr
from renal_core.volume import Array, Volume
from renal_trainers.mr.anatomy import Anatomy
from renal_trainers.mr.contrast import smooth_noise, t2_signal
from renal_trainers.mr.cysts import paint_cysts, paint_fluid

#: Thin slices that are averaged into one thick one. The label is the middle one's.
_SUBSLICES = 3

#: The deformation is smooth, so it is worked out at this spacing.
_KNOTS_MM = 7.0
_MOST_FIELD_MM = 440.0


@dataclass(frozen=True)
class Growth:
    """An ellipsoid that swells, and pushes what is around it aside without squeezing it."""

    centre_mm: Array
    shape_mm: Array
    factor: float
    """Of its volume."""
    shift_mm: Array

    def undone(self, points_mm: Array) -> Array:
        """Where points (..., 3) were before."""
        to_ball, size = np.linalg.inv(self.shape_mm), np.cbrt(self.factor)
        away = np.linalg.norm((points_mm - self.centre_mm - self.shift_mm) @ to_ball, axis=-1)
        carried = (size / np.maximum(away, size))[..., None] ** 2
        offsets = points_mm - carried * self.shift_mm - self.centre_mm
        cubed = np.maximum(np.linalg.norm(offsets @ to_ball, axis=-1) ** 3, self.factor)
        return np.asarray(
            self.centre_mm + offsets * np.cbrt(1 - (self.factor - 1) / cubed)[..., None]
        )


def simulate(
    anatomy: Anatomy,
    rng: np.random.Generator,
    *,
    coronal: bool,
    kidney_ml: float | None = None,
    pixel_mm: float = 2.0,
) -> tuple[Volume, Volume]:
    """A scan and its label. With ``kidney_ml``, each kidney is polycystic and near that size."""
    growths = _growths(anatomy, kidney_ml, rng) if kidney_ml else {}
    spacing_mm = np.array(
        [rng.uniform(4.6 if coronal else 5.5, 9) / _SUBSLICES, pixel_mm, pixel_mm]
    )
    affine, shape = _field_of_view(anatomy, list(growths.values()), coronal, spacing_mm, rng)
    image, tissues, organs = _sampled(anatomy, list(growths.values()), affine, shape, spacing_mm)
    label = ((organs.argmax(axis=0) + 1) * (organs.sum(axis=0) > 0.48)).astype(np.uint8)
    if anatomy.image.modality == "CT":
        tissues = np.where((label > 0) | (tissues <= Mr.liver), label, tissues)
        image = t2_signal(image, tissues, spacing_mm, rng)
    for organ, growth in growths.items():
        if organ == Mr.liver:
            crowding = (growth.factor - 1) * rng.uniform(0.4, 1.2) + rng.uniform(0, 0.08)
        else:
            crowding = np.log(growth.factor) * rng.uniform(0.2, 0.9) + rng.uniform(0.05, 0.3)
            image[label == organ] *= rng.uniform(0.55, 1)
        paint_cysts(image, label, organ, spacing_mm, crowding, rng)
    if rng.random() < (0.25 if kidney_ml else 0.75):
        paint_fluid(image, label, spacing_mm, 0 if coronal else 1, rng)
    affine = anatomy.image.affine @ np.diag([*1 / anatomy.image.spacing_mm, 1]) @ affine
    middle = (slice(_SUBSLICES // 2, None, _SUBSLICES), slice(None), slice(None))
    truth = Volume(label, affine).crop(middle)
    thick = image.reshape(-1, _SUBSLICES, *shape[1:]).mean(axis=1)
    return Volume(_acquired(thick, truth.spacing_mm, rng), truth.affine, "MR"), truth


def _growths(anatomy: Anatomy, kidney_ml: float, rng: np.random.Generator) -> dict[Mr, Growth]:
    """Last first. The spine and the diaphragm hold, so organs grow forwards and downwards."""
    growths = {}
    for organ in map(Mr, rng.permutation(len(Mr)) + 1):
        extent = anatomy.extent(organ)
        if extent is None or (organ == Mr.liver and rng.random() < 0.3):
            continue
        if organ == Mr.liver:
            factor, lean = 1 + 1.6 * rng.random() ** 3, np.array([-0.8, -0.5, 0.4])
        else:
            own_ml = anatomy.organs[organ - 1].sum() * anatomy.image.voxel_ml
            factor = max(kidney_ml * rng.uniform(0.75, 1.25) / own_ml, 1.0)
            outwards = rng.uniform(-0.1, 0.7) * (1 if organ == Mr.kidney_left else -1)
            lean = np.array([rng.uniform(-0.7, 0), rng.uniform(-1, -0.6), outwards])
        centre_mm, shape_mm = extent
        shift_mm = (np.cbrt(factor) - 1) * lean * np.linalg.norm(shape_mm, axis=0)
        growths[organ] = Growth(centre_mm, shape_mm, factor, shift_mm)
    return growths


def _field_of_view(
    anatomy: Anatomy,
    growths: list[Growth],
    coronal: bool,
    spacing_mm: Array,
    rng: np.random.Generator,
) -> tuple[Array, tuple[int, ...]]:
    """The thin slices' affine to the anatomy's canonical mm, and their shape."""
    size_mm = anatomy.image.spacing_mm * anatomy.image.shape
    points = np.argwhere(anatomy.organs[:, ::2, ::2, ::2].sum(axis=0) > 0.5)
    ends = 2 * anatomy.image.spacing_mm * [points.min(axis=0), points.max(axis=0)]
    for growth in growths:
        reach = 1.25 * np.cbrt(growth.factor) * np.linalg.norm(growth.shape_mm, axis=0)
        ends = np.vstack([ends, growth.centre_mm + growth.shift_mm + np.outer((-1, 1), reach)])
    margins = np.array([(45, 25, 45) if coronal else (15, 50, 45)]) * rng.uniform(0.6, 1.5, (2, 3))
    low, high = ends.min(axis=0) - margins[0], ends.max(axis=0) + margins[1]
    # Where the source ends, its last slice would only be smeared.
    stretch = max((abs(g.shift_mm[0]) + 25 * np.cbrt(g.factor) for g in growths), default=0)
    low = np.maximum(low, np.array([-1.5, -1.5, -0.5]) * stretch)
    high = np.minimum(high, size_mm + stretch / 2)
    order = [1, 0, 2] if coronal else [0, 1, 2]
    counts = np.minimum(high - low, _MOST_FIELD_MM)[order] / spacing_mm
    shape = (int(counts[0] // _SUBSLICES) * _SUBSLICES, int(counts[1]), int(counts[2]))
    tilt = rng.normal(0, (2, 1, 5) if coronal else 1.5, 3)
    affine = np.eye(4)
    affine[:3, :3] = (
        Rotation.from_euler("xyz", tilt, degrees=True).as_matrix()[:, order] * spacing_mm
    )
    affine[:3, 3] = (low + high) / 2 - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return affine, shape


def _sampled(
    anatomy: Anatomy,
    growths: list[Growth],
    affine: Array,
    shape: tuple[int, ...],
    spacing_mm: Array,
) -> tuple[Array, Array, Array]:
    """The image, the tissues and the organs' shares in the deformed anatomy."""
    knots = [
        np.linspace(0, size - 1, int(size * mm / _KNOTS_MM) + 2)
        for size, mm in zip(shape, spacing_mm, strict=True)
    ]
    points = np.stack(np.meshgrid(*knots, indexing="ij"), -1) @ affine[:3, :3].T + affine[:3, 3]
    for growth in growths:
        points = growth.undone(points)
    last_mm = anatomy.image.spacing_mm * (np.array(anatomy.image.shape) - 1)
    coarse = torch.tensor(2 * points / last_mm - 1, dtype=torch.float32).flip(-1).movedim(-1, 0)
    grid = functional.interpolate(coarse[None], shape, mode="trilinear", align_corners=True)

    def sample(planes: Array, mode: str) -> Array:
        source = torch.tensor(planes[None], dtype=torch.float32)
        at = grid.movedim(1, -1)
        return functional.grid_sample(source, at, mode, "border", align_corners=True)[0].numpy()

    linear = sample(np.concatenate([anatomy.image.array[None], anatomy.organs]), "bilinear")
    return linear[0], sample(anatomy.tissues[None], "nearest")[0].astype(np.uint8), linear[1:]


def _acquired(signal: Array, spacing_mm: Array, rng: np.random.Generator) -> Array:
    """With a bias field and Rician noise, on any scale."""
    signal = signal * np.exp(rng.uniform(0, 0.5) * smooth_noise(signal.shape, spacing_mm, 170, rng))
    noise = rng.uniform(0.05, 0.18) ** 2 * rng.standard_normal((2, *signal.shape), np.float32)
    return np.asarray(np.hypot(signal + noise[0], noise[1]) * 10 ** rng.uniform(0, 3.5), np.float32)
