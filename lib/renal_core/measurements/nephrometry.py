"""R.E.N.A.L. nephrometry (Kutikov and Uzzo, 2009), the C-index and the size category."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from renal_core.masks import points_mm
from renal_core.measurements.anatomy import Lesion
from renal_core.measurements.extents import closest_pair, step_mm, thinned
from renal_core.measurements.landmarks import Landmarks
from renal_core.volume import Array

#: A part of a tumour smaller than this is within the error of an outline, and counts as none.
_NEGLIGIBLE_OUTSIDE = 0.02
_NEGLIGIBLE_ACROSS = 0.005

#: A tumour is anterior or posterior if this much of it is.
_MOSTLY = 0.75

_TUMOR_SAMPLES = 3000


@dataclass(frozen=True)
class Nephrometry:
    """The distances and shares behind the score, and the points that follow from them."""

    diameter_mm: float
    exophytic_fraction: float
    sinus_distance_mm: float
    interpolar_fraction: float
    crosses_midline: bool
    anterior_fraction: float
    centre_distance_mm: float

    @property
    def radius(self) -> int:
        return 1 + (self.diameter_mm > 40) + (self.diameter_mm >= 70)

    @property
    def exophytic(self) -> int:
        outside = self.exophytic_fraction
        return 1 + (outside < 0.5) + (outside < _NEGLIGIBLE_OUTSIDE)

    @property
    def nearness(self) -> int:
        return 1 + (self.sinus_distance_mm < 7) + (self.sinus_distance_mm <= 4)

    @property
    def location(self) -> int:
        if self.interpolar_fraction > 0.5 or self.crosses_midline:
            return 3
        return 1 + (self.interpolar_fraction > _NEGLIGIBLE_ACROSS)

    @property
    def suffix(self) -> str:
        if self.anterior_fraction >= _MOSTLY:
            return "a"
        return "p" if self.anterior_fraction <= 1 - _MOSTLY else "x"

    @property
    def total(self) -> int:
        return self.radius + self.exophytic + self.nearness + self.location

    @property
    def complexity(self) -> str:
        return ("low", "moderate", "high")[(self.total - 4) // 3]

    @property
    def c_index(self) -> float:
        return self.centre_distance_mm / (self.diameter_mm / 2)


def size_category(diameter_mm: float) -> str:
    """Not a stage: invasion makes a tumour of any size T3."""
    return ("T1a", "T1b", "T2a", "T2b")[sum(diameter_mm > limit for limit in (40, 70, 100))]


def nephrometry_of(tumor: Lesion, kidney: Landmarks) -> Nephrometry:
    points = _sample(tumor)
    levels, ahead = ((points - kidney.centre_mm) @ np.array([kidney.upward, kidney.forward]).T).T
    lower, upper = kidney.polar_levels_mm
    above_midline = float(np.mean(levels > (lower + upper) / 2))
    return Nephrometry(
        diameter_mm=tumor.diameter.length_mm,
        exophytic_fraction=1 - kidney.inside_share(points),
        sinus_distance_mm=_sinus_distance_mm(tumor, kidney),
        interpolar_fraction=float(np.mean((levels > lower) & (levels < upper))),
        crosses_midline=min(above_midline, 1 - above_midline) > _NEGLIGIBLE_ACROSS,
        anterior_fraction=float(np.mean(ahead > 0)),
        centre_distance_mm=float(np.linalg.norm(tumor.shape.moments[0] - kidney.centre_mm)),
    )


def _sample(tumor: Lesion) -> Array:
    """Points spread evenly through a tumour. A huge one is not listed voxel by voxel."""
    apart_mm = (1000 * tumor.piece.volume_ml / (20 * _TUMOR_SAMPLES)) ** (1 / 3)
    points = points_mm(tumor.piece.mask.thinned(apart_mm))
    return thinned(points if len(points) else tumor.shape.surface_mm, _TUMOR_SAMPLES)


def _sinus_distance_mm(tumor: Lesion, kidney: Landmarks) -> float:
    sinus = kidney.sinus.mask
    gap = closest_pair(tumor.shape.surface_mm, kidney.sinus.surface_mm)
    if np.abs(sinus.to_indices(gap.start_mm) - sinus.to_indices(gap.end_mm)).max() < 1.5:
        return 0.0
    # An assumed sinus may hold the tumour, or lie within it.
    for mask, point in ((sinus, gap.start_mm), (tumor.piece.mask, gap.end_mm)):
        index = np.rint(mask.to_indices(point)).astype(int)
        if ((index >= 0) & (index < mask.shape)).all() and mask.array[tuple(index)]:
            return 0.0
    # The closest of many pairs of voxel centres is about half a step longer than the gap.
    return gap.length_mm - step_mm(sinus, gap.direction) / 2
