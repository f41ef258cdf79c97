"""Cutting warped patches out of many cases at once, on the training device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from renal_core.models import Stage
from renal_core.volume import Array
from renal_trainers.cases import Case


@dataclass(eq=False)
class Patches:
    """A batch of stacks of slices."""

    image: Tensor
    """(batch, depth, height, width), in the window's units. For a picture, depth holds colours."""
    target: Tensor
    """(batch, depth, height, width, regions): the share of each voxel within each region."""
    known: Tensor
    """Like ``target``: how much each value counts in the loss."""


class Pool:
    """All cases in two flat tensors, so that a whole batch is a few gathers."""

    def __init__(
        self,
        cases: Sequence[Case],
        stage: Stage,
        window: tuple[float, float],
        either: Mapping[int, frozenset[int]],
        device: torch.device,
    ) -> None:
        """``either`` maps a label value to the several labels that it may stand for."""
        self.device = device
        self.window = window
        self.stage = stage
        self.spacings = np.stack([case.spacing_mm for case in cases])
        self.shapes = np.array([case.image.shape for case in cases])
        sizes = self.shapes.prod(axis=1)
        self.starts = sizes.cumsum() - sizes
        self.images = self.tensor(np.concatenate([c.image.ravel() for c in cases]), torch.uint8)
        self.labels = self.tensor(np.concatenate([c.label.ravel() for c in cases]), torch.uint8)
        meanings = [either.get(value, frozenset({value})) for value in range(256)]
        inside = np.array([[m <= region for region in stage.regions] for m in meanings])
        outside = np.array([[not m & region for region in stage.regions] for m in meanings])
        self.inside, self.known = self.tensor(inside), self.tensor(inside | outside)

    def tensor(self, values: Array, dtype: torch.dtype = torch.float32) -> Tensor:
        """Copy to the device without waiting for it."""
        return torch.as_tensor(values, dtype=dtype).to(self.device, non_blocking=True)

    def cut(
        self,
        cases: Array,
        centres: Array,
        matrices: Array,
        offsets: Tensor,
        *,
        whole_slices: bool = False,
    ) -> Patches:
        """Sample each case at ``centre + matrix @ offset``. Nothing is known outside the scan.

        ``whole_slices`` takes the nearest slice, in place of a blend of two.
        """
        steps = self.tensor(matrices / self.spacings[cases][:, :, None])
        shapes = self.shapes[cases]
        strides = np.stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones(len(cases))], 1)
        centre, last = self.tensor(centres), self.tensor(shapes - 1)
        stride = self.tensor(strides, torch.long)
        start = each(self.tensor(self.starts[cases], torch.long))

        sides, inside, nearest = [], [], start
        for axis in range(3):
            at = each(centre[:, axis]) + sum(
                offsets[..., other] * each(steps[:, axis, other]) for other in range(3)
            )
            clamped = at.clamp(min=0).minimum(each(last[:, axis]))
            inside.append((at - clamped).abs() <= 0.5)
            share, jump = clamped.frac(), each(stride[:, axis])
            nearest = nearest + clamped.round().long() * jump
            sides.append(
                [(clamped.long() * jump, 1 - share), (clamped.ceil().long() * jump, share)]
            )
            if whole_slices and axis == 0:
                sides[0] = [(nearest - start, torch.ones_like(share))]
        image = torch.zeros_like(share)
        target = torch.zeros((*share.shape, len(self.stage.regions)), device=self.device)
        for (z, z_share), (y, y_share), (x, x_share) in product(*sides):
            index, share = start + z + y + x, z_share * y_share * x_share
            image.addcmul_(self.images.take(index), share)
            target.addcmul_(self._look_up(self.inside, index), share[..., None])
        low, high = self.window
        known = self._look_up(self.known, nearest)
        within = (inside[0] & inside[1] & inside[2])[..., None]
        return Patches(low + image * ((high - low) / 255), target, known * within)

    def _look_up(self, table: Tensor, index: Tensor) -> Tensor:
        return functional.embedding(self.labels.take(index).int(), table)

    def warped(self, offsets: Tensor, strength_mm: Array) -> Tensor:
        """The offsets under a smooth random displacement, of one strength for each patch."""
        knots = torch.randn(len(strength_mm), 3, 2, 6, 6, device=self.device)
        knots *= each(self.tensor(strength_mm))[..., None]
        knots[:, 0] *= 0.3  # Slabs are thin: keep slices nearly flat.
        field = functional.interpolate(
            knots, size=offsets.shape[1:4], mode="trilinear", align_corners=True
        )
        return offsets + field.movedim(1, -1)


def offsets_mm(stage: Stage, shape: tuple[int, int, int], device: torch.device) -> Tensor:
    """Each voxel's position from the centre of a patch: (1, depth, height, width, 3)."""
    axes = [
        (torch.arange(size, device=device) - (size - 1) / 2) * step
        for size, step in zip(shape, stage.spacing_mm, strict=True)
    ]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)[None]


def blur(image: Tensor) -> Tensor:
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16


def each(values: Tensor) -> Tensor:
    """One value for each patch, shaped to broadcast over its voxels."""
    return values[:, None, None, None]


def random_poses(rng: np.random.Generator, degrees: Array, scales: Array, flips: Array) -> Array:
    """Matrices that rotate within ``degrees`` about each axis, scale, and mirror by chance."""
    angles = rng.uniform(-1, 1, scales.shape) * degrees
    rotations = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    signs = np.where(rng.random(scales.shape) < flips, -1, 1)
    return np.asarray(rotations * (scales * signs)[:, None, :])
