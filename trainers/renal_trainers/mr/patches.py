"""Training patches for MR: whole slices, turned and stretched in plane, and lit otherwise."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renal_core.labels import Mr
from renal_core.volume import Array
from renal_trainers.cases import CENTRES, Case
from renal_trainers.sampler import Sampler, chances_of
from renal_trainers.sampling import Patches, Pool, blur, each, offsets_mm, random_poses

#: The share of patches near a kidney, near the liver, and anywhere in the body.
_PLACES = (0.5, 0.3, 0.2)

#: The network is blind to a kidney's side. Mirroring keeps it from relying on the liver's.
_MIRRORED = 0.15


class MrPatches(Sampler[Case]):
    """Each observer is kept from one fold of the cases."""

    def __post_init__(self) -> None:
        cases, stage = self.cases, self.stage
        self.pool = Pool(cases, stage, self.window, {}, self.device)
        self.chances = chances_of(cases)
        self.centres = np.stack([self._centres(case) for case in cases])
        observers = stage.architecture.observers
        folds = np.arange(len(cases))[:, None] % observers
        self.shown = (folds != np.arange(observers)) | (len(cases) < observers)
        self.labelled = np.array(
            [[c.labelled is None or bool(c.labelled & r) for r in stage.regions] for c in cases]
        )

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        rng, pool = self.rng, self.pool
        # Every batch has nearly the same mixture, which steadies batch normalisation.
        draws = (np.arange(count) + rng.random((2, 1))) / count
        cases = np.searchsorted(self.chances.cumsum()[:-1], draws[0])
        places = np.searchsorted(np.cumsum(_PLACES[:-1]), rng.permutation(draws[1]))
        centres = self.centres[cases, places, rng.integers(CENTRES, size=count)].astype(float)
        levels = np.rint(centres[:, 0] + rng.normal(0, 2, count))
        centres[:, 0] = levels.clip(1, pool.shapes[cases, 0] - 2) + (shape[0] - 1) / 2 % 1
        # Patches lean towards the middle, so that little of them is outside the scan.
        middles = pool.shapes[cases, 1:] / 2
        centres[:, 1:] += (middles - centres[:, 1:]) * rng.uniform(0, 0.8, (count, 2))
        centres[:, 1:] += rng.normal(0, 15, (count, 2)) / pool.spacings[cases, 1:]

        scales = np.exp(rng.uniform(-0.2, 0.2, (count, 1)) + rng.uniform(-0.1, 0.1, (count, 3)))
        scales[:, 0] = 1
        poses = random_poses(rng, np.array([18, 0, 0]), scales, np.array([0, 0, _MIRRORED]))
        offsets = offsets_mm(self.stage, shape, self.device)
        warped = pool.warped(offsets, rng.uniform(0, 6, count) * (rng.random(count) < 0.7))
        warped[..., 0] = offsets[..., 0]
        patches = pool.cut(cases, centres, poses, warped, whole_slices=True)
        # An organ that was not outlined is still known not to lie within one that was.
        labelled = pool.tensor(self.labelled[cases])[:, None, None, None]
        known = patches.known * labelled.maximum(patches.target.sum(-1, keepdim=True))
        shown = pool.tensor(self.shown[cases]).T
        return Patches(
            self._relit(patches.image),
            torch.cat([patches.target] * len(shown), -1),
            torch.cat([known * each(fold)[..., None] for fold in shown], -1),
        )

    def _centres(self, case: Case) -> Array:
        body = case.centres(case.image >= case.image.mean(), self.rng)
        kidney = case.centres((case.label > 0) & (case.label <= Mr.kidney_left), self.rng)
        liver = case.centres(case.label == Mr.liver, self.rng)
        kidney = body if kidney is None else kidney
        return np.array([kidney, kidney if liver is None else liver, body])

    def _relit(self, image: Tensor) -> Tensor:
        """Another tone curve, coil, sharpness and noise."""
        rng, count = self.rng, len(image)

        def uniform(low: float, high: float, chance: float = 1.0) -> Tensor:
            drawn = rng.uniform(low, high, count) * (rng.random(count) < chance)
            return each(self.pool.tensor(drawn))

        image = torch.lerp(image, blur(image), uniform(-1.0, 0.9, chance=0.6))
        image = image + uniform(-0.07, 0.07, 0.5) * torch.sin(image * uniform(5, 12))
        knots = torch.randn(count, 1, 3, 3, device=self.device) * uniform(0, 0.2, chance=0.7)
        field = functional.interpolate(knots, image.shape[2:], mode="bicubic", align_corners=True)
        light = (
            field
            + uniform(-0.12, 0.15)
            - uniform(0, 0.3, chance=0.25)
            + uniform(0, 0.03) * torch.randn_like(image[..., :1, :1])
        )
        image = (
            (image.clamp(min=1e-3) / 0.85) ** uniform(-0.35, 0.35, 0.7).exp() * 0.85 * light.exp()
        )
        noise = torch.randn_like(image) * uniform(0, 0.035, chance=0.4)
        return (image.square() + noise).abs().sqrt().clamp(max=1)
