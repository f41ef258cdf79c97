"""The separate structures of a biopsy: glomeruli, tubules, arteries and stretches of capsule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from renal_core.labels import Pas
from renal_core.volume import Array

if TYPE_CHECKING:
    from shapely import Polygon


@dataclass(frozen=True)
class Structure:
    kind: Pas
    outline: Polygon
    """In pixels of the slide's finest level, or of the tile."""
    doubt: float
    """From 0 to 1."""
    truncated: bool
    """Whether the edge of the slide, region or tile cuts it."""


def parted(instances: Array) -> Array:
    """A copy of numbered structures with a line of 0 wherever two touch, even at a corner."""
    padded = np.pad(instances, 1)
    touching = np.zeros(instances.shape, bool)
    for neighbour in (padded[1:-1, 2:], padded[2:, :-2], padded[2:, 1:-1], padded[2:, 2:]):
        touching |= (neighbour != instances) & (neighbour != 0)
    return np.asarray(instances * ~touching)
