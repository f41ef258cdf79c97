"""Overlap of two boolean masks on one grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from renal_core.volume import Array


@dataclass(frozen=True)
class Overlap:
    """Counts of voxels. As in KiTS, two empty masks score 1, and one empty mask 0."""

    predicted: int
    reference: int
    shared: int

    @classmethod
    def of(cls, predicted: Array, reference: Array) -> Overlap:
        return cls(
            *(int(np.count_nonzero(x)) for x in (predicted, reference, predicted & reference))
        )

    @property
    def dice(self) -> float:
        total = self.predicted + self.reference
        return 2 * self.shared / total if total else 1.0

    @property
    def jaccard(self) -> float:
        return self.dice / (2 - self.dice)

    @property
    def sensitivity(self) -> float | None:
        return self.shared / self.reference if self.reference else None

    @property
    def precision(self) -> float | None:
        return self.shared / self.predicted if self.predicted else None


def dice(a: Array, b: Array) -> float:
    return Overlap.of(a, b).dice
