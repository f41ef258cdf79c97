"""The separate structures of a biopsy: glomeruli, tubules, arteries and stretches of capsule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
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
    highest = cv2.dilate(instances.astype(np.float32), np.ones((3, 3), np.uint8))
    return np.asarray(instances * (highest == instances))
