"""Where a patient lies on the Mayo chart, in the coordinates of templates/mayo.html.

The volume axis is logarithmic, so that the limits of the classes are straight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log

from renal_core.measurements import Figures
from renal_core.measurements.mayo import AGES, CLASSES, LIMITS_PERCENT, volume_ml_per_m

type Point = tuple[float, float]

_VOLUMES = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, 50000)
_USUAL_ML_PER_M = (100, 20000)

#: One hue that darkens with the class, so that the order survives printing in grey.
_FILLS = ("#fdf8f0", "#fdebd0", "#fad7a8", "#f5bd84", "#eba06c")


@dataclass(frozen=True)
class MayoChart:
    visits: Sequence[Figures]
    """In order of time. Each has a class."""

    left, right, top, bottom = 62.0, 590.0, 10.0, 330.0

    @property
    def volumes(self) -> list[int]:
        own = [visit["height_adjusted_tkv_ml_per_m"] for visit in self.visits]
        low, high = min(_USUAL_ML_PER_M[0], *own), max(_USUAL_ML_PER_M[1], *own)
        first = max(sum(tick <= low for tick in _VOLUMES) - 1, 0)
        return list(_VOLUMES[first : sum(tick < high for tick in _VOLUMES) + 1])

    @property
    def ages(self) -> list[int]:
        return [AGES[0], *range(20, AGES[1] + 1, 10)]

    def x(self, age_years: float) -> float:
        share = (age_years - AGES[0]) / (AGES[1] - AGES[0])
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, ml_per_m: float) -> float:
        low, *_, high = self.volumes
        share = min(max(log(ml_per_m / low) / log(high / low), 0), 1)
        return round(self.bottom + share * (self.top - self.bottom), 1)

    def place(self, visit: Figures) -> Point:
        return self.x(visit["age_years"]), self.y(visit["height_adjusted_tkv_ml_per_m"])

    def bands(self) -> list[tuple[str, str, list[Point], Point]]:
        """Each class's name, colour and corners, and the place for its name."""
        limits = [[self.y(volume_ml_per_m(rate, age)) for age in AGES] for rate in LIMITS_PERCENT]
        edges = pairwise([[self.bottom] * 2, *limits, [self.top] * 2])
        bands = []
        for name, fill, (low, high) in zip(CLASSES, _FILLS, edges, strict=True):
            ends = self.left, self.right
            corners = [*zip(ends, low, strict=True), *zip(ends[::-1], high[::-1], strict=True)]
            middle = 0.05 * (low[0] + high[0]) + 0.45 * (low[1] + high[1])
            bands.append((name, fill, corners, (0.1 * self.left + 0.9 * self.right, middle)))
        return bands
