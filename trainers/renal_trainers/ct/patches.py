"""Training patches for CT: where they are cut, and what is transplanted into them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from renal_core.labels import Ct
from renal_core.volume import Array
from renal_trainers.cases import CENTRES, Case
from renal_trainers.ct import appearance
from renal_trainers.sampler import Sampler, chances_of
from renal_trainers.sampling import Patches, Pool, blur, each, offsets_mm, random_poses

#: For sources whose kidney outlines may hold unmarked cysts.
KIDNEY_OR_CYST = 255

_PARENCHYMA = (Ct.kidney_right, Ct.kidney_left)
_LESIONS = (Ct.tumor, Ct.cyst)
_SOLID_MM = 30.0
_STRAY_MM = 20.0
_ON_KIDNEY, _ON_LESION, _IN_BODY = range(3)
_FAT_HU = -95.0
_FLUID_SHARE = 0.12


@dataclass(frozen=True)
class Mixture:
    """The share of patches that get each treatment."""

    places: tuple[float, float, float]
    """Centred near a kidney, near a lesion, or anywhere in the body."""
    lesion_pasted: float
    """Of those near a kidney."""
    kidney_pasted: float
    """Of those anywhere: it teaches grafts and ectopic kidneys."""
    kidneys_removed: float


MIXTURES = {
    "finder": Mixture((0.3, 0.15, 0.55), lesion_pasted=0, kidney_pasted=0.04, kidneys_removed=0.05),
    "segmenter": Mixture(
        (0.56, 0.33, 0.11), lesion_pasted=0.4, kidney_pasted=0.08, kidneys_removed=0
    ),
}


class CtPatches(Sampler[Case]):
    """Draws batches. The networks are blind to side, so mirroring cannot swap one."""

    def __post_init__(self) -> None:
        cases = self.cases
        either = {KIDNEY_OR_CYST: frozenset({*_PARENCHYMA, Ct.cyst})}
        self.pool = Pool(cases, self.stage, self.window, either, self.device)
        self.mixture = MIXTURES[self.stage.name]
        weights = chances_of(cases)
        has_lesion = np.array([np.isin(case.label, _LESIONS).any() for case in cases])
        bulk = np.array([case.image.size * case.spacing_mm.prod() for case in cases])
        chances = np.array([weights, weights * (has_lesion + 1e-6), bulk])
        self.chances = chances / chances.sum(axis=1, keepdims=True)
        self.centres = np.stack([self._centres(case) for case in cases])
        low, high = self.window
        stored = [case.image[np.isin(case.label, _PARENCHYMA)] for case in cases]
        levels = np.array([np.median(values) if values.size else 255 for values in stored])
        self.enhancement = (low + levels * (high - low) / 255 - appearance.PLAIN_KIDNEY_HU).clip(3)
        self.tumors = _donors(cases, [case.label == Ct.tumor for case in cases], 4, 70)
        self.cysts = _donors(cases, [case.label == Ct.cyst for case in cases], 4, 50)
        whole = [(c.label > 0) & ~c.label[[0, -1]].any() for c in cases]
        self.kidneys = _donors(cases, whole, 35, 80)

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        rng, pool = self.rng, self.pool
        # Every batch has nearly the same mixture, which steadies batch normalisation.
        draws = rng.permutation((np.arange(count) + rng.random()) / count)
        places = np.searchsorted(np.cumsum(self.mixture.places[:-1]), draws)
        cases = np.array([rng.choice(self.chances.shape[1], p=self.chances[p]) for p in places])
        anchors = self.centres[cases, places, rng.integers(CENTRES, size=count)]
        luck = rng.random(count)
        lesion = (places == _ON_KIDNEY) & (luck < self.mixture.lesion_pasted)
        # The others stray along the body, to see the poles and what lies just beyond them.
        stray = rng.normal(0, _STRAY_MM, count) * ((places == _ON_KIDNEY) & ~lesion)
        levels = anchors[:, 0] + stray / pool.spacings[cases, 0]
        anchors[:, 0] = np.rint(levels).clip(0, pool.shapes[cases, 0] - 1)
        # The anchor lands off-centre, so that position in the patch tells the network nothing.
        extent_mm = np.array(shape) * pool.stage.spacing_mm
        anchor_mm = rng.uniform(-1, 1, (count, 3)) * extent_mm * (0.12, 0.27, 0.27)
        offsets = offsets_mm(self.stage, shape, self.device)
        offsets = offsets - pool.tensor(anchor_mm)[:, None, None, None]

        degrees = np.where(rng.random((count, 1)) < 0.1, (180, 0, 0), (25, 0, 0))
        degrees += np.where(rng.random((count, 1)) < 0.3, (0, 12, 12), 0)
        scales = np.exp(rng.uniform(-0.25, 0.25, (count, 1)) + rng.uniform(-0.1, 0.1, (count, 3)))
        poses = random_poses(rng, degrees, scales, np.array([0.3, 0.0, 0.5]))
        offsets = pool.warped(offsets, rng.uniform(0, 3.5, count) * (rng.random(count) < 0.6))
        patches = pool.cut(cases, anchors, poses, offsets)

        self._remove_kidneys(patches, rng.random(count) < self.mixture.kidneys_removed)
        self._paste_lesions(patches, np.flatnonzero(lesion), cases, offsets)
        graft = np.flatnonzero((places == _IN_BODY) & (luck < self.mixture.kidney_pasted))
        if len(self.kidneys):
            donors = rng.choice(self.kidneys, len(graft))
            self._paste(patches, graft, cases, offsets, donors, np.ones(len(graft)), region=0)
        appearance.vary(patches, pool, rng)
        return patches

    def _centres(self, case: Case) -> Array:
        """For each kind of place, candidates; a kind that the case lacks borrows the next's."""
        tissue = case.image >= np.mean(case.image)
        body = case.centres(tissue, self.rng)
        # A stomach, liver or bladder is what gets taken for a large tumour.
        solid = ndimage.minimum_filter(tissue, np.ceil(_SOLID_MM / case.spacing_mm).astype(int))
        if body is not None and (bulky := case.centres(solid, self.rng)) is not None:
            body[::2] = bulky[::2]
        kidney = case.centres(np.isin(case.label, _PARENCHYMA), self.rng)
        lesion = case.centres(np.isin(case.label, _LESIONS), self.rng)
        kidney = body if kidney is None else kidney
        return np.array([kidney, kidney if lesion is None else lesion, body])

    def _remove_kidneys(self, patches: Patches, chosen: Array) -> None:
        if not chosen.any():
            return
        gone = each(self.pool.tensor(chosen))
        bed = torch.nn.functional.max_pool3d(patches.target[:, None, ..., 0], 3, 1, 1)[:, 0]
        fat = _FAT_HU + 8 * torch.randn_like(bed)
        patches.image = torch.lerp(patches.image, fat, bed * gone)
        patches.target *= 1 - gone[..., None]

    def _paste_lesions(self, patches: Patches, into: Array, cases: Array, offsets: Tensor) -> None:
        rng, count = self.rng, len(into)
        kinds = [donors for donors in (self.tumors, self.tumors, self.cysts) if len(donors)]
        if not kinds or not count:
            return
        donors = np.array(
            [rng.choice(kinds[kind]) for kind in rng.integers(len(kinds), size=count)]
        )
        wanted_mm = np.exp(rng.uniform(np.log(7), np.log(30), count))
        sizes = (wanted_mm / donors["radius_mm"]).clip(0.5, 1.7)
        self._paste(patches, into, cases, offsets, donors, sizes, region=1)

    def _fill_with_fluid(self, donor: Patches, hosts: Array) -> None:
        """Turn some lesions into simple cysts. The scans hold few large ones."""
        rng, pool, count = self.rng, self.pool, len(hosts)
        chosen = each(pool.tensor(rng.random(count) < _FLUID_SHARE))
        # Within bright parenchyma, fluid reads higher than it is.
        level = rng.uniform(-5, 15, count) + rng.uniform(0, 0.12, count) * self.enhancement[hosts]
        noise = blur(torch.randn_like(donor.image)) * each(pool.tensor(rng.uniform(10, 50, count)))
        donor.image = torch.lerp(donor.image, each(pool.tensor(level)) + noise, chosen)
        donor.target[..., 2] *= 1 - chosen

    def _paste(
        self,
        patches: Patches,
        into: Array,
        cases: Array,
        offsets: Tensor,
        donors: Array,
        sizes: Array,
        *,
        region: int,
    ) -> None:
        """Blend a region of each donor, turned and resized, into a patch around its anchor."""
        if not len(into):
            return
        rng, pool = self.rng, self.pool
        index = pool.tensor(into, torch.long)
        aside_mm = rng.normal(0, 0.3, (len(into), 3)) * (donors["radius_mm"] * sizes)[:, None]
        around = offsets[index] - pool.tensor(aside_mm * (0.5, 1, 1))[:, None, None, None]
        scales = np.exp(rng.uniform(-0.12, 0.12, (len(into), 3))) / sizes[:, None]
        poses = random_poses(rng, np.array([180, 30, 30]), scales, np.full(3, 0.5))
        donor = pool.cut(donors["case"], donors["centre"], poses, around)

        reach = each(pool.tensor((donors["radius_mm"] * 1.13 + 2) * sizes))
        share = donor.target[..., region] * donor.known[..., 0] * (around.norm(dim=-1) < reach)
        ratio = (self.enhancement[cases[into]] / self.enhancement[donors["case"]]).clip(0, 1.6)
        if region == 0:
            ratio = np.maximum(ratio, 0.5)
        else:  # The tumours that get missed are as bright as the kidney around them.
            ratio *= np.exp(rng.uniform(-0.2, 0.35, len(into)))
        added = torch.relu(donor.image - appearance.PLAIN_KIDNEY_HU)
        donor.image += added * each(pool.tensor(ratio - 1))
        if region:
            self._fill_with_fluid(donor, cases[into])
        patches.image[index] = torch.lerp(patches.image[index], donor.image, share)
        pasted = (donor.target / donor.target[..., region, None].clamp(min=1e-3)).clamp(max=1)
        patches.target[index] = torch.lerp(patches.target[index], pasted, share[..., None])


def _donors(
    cases: Sequence[Case], masks: Sequence[Array], least_mm: float, most_mm: float
) -> Array:
    """The pieces of the masks whose enclosing radius is within a range."""
    found = [
        (number, centre, radius_mm)
        for number, (case, mask) in enumerate(zip(cases, masks, strict=True))
        for centre, radius_mm in case.pieces(mask)
        if least_mm <= radius_mm <= most_mm
    ]
    return np.array(found, dtype=[("case", int), ("centre", float, 3), ("radius_mm", float)])
