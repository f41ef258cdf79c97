"""Labelled scans, reduced to what one stage of a model trains on."""

from __future__ import annotations

from dataclasses import dataclass

import cc3d
import numpy as np

from renal_core.models import Model, Stage
from renal_core.resample import Lattice, nearest, resample
from renal_core.volume import Array, Volume, bounding_box, grow_box

#: Candidate patch centres kept for each kind of place in a case.
CENTRES = 256

#: A scan is stored on its own grid unless that is this much finer than the stage's.
_OVERSAMPLING = 1.6


@dataclass(frozen=True, eq=False)
class Example:
    """A scan and its label, on one grid."""

    scan: Volume
    label: Volume
    weight: float = 1.0
    """How often it is drawn, relative to the others."""
    labelled: frozenset[int] | None = None
    """The values that the annotator drew, if not all: 0 then only means none of these."""


@dataclass(frozen=True, eq=False)
class Case:
    """An example on canonical axes, at about the stage's resolution, in one byte a voxel."""

    image: Array
    """The model's window mapped to 0-255. A colour picture has a last axis of 3."""
    label: Array
    spacing_mm: Array
    weight: float
    labelled: frozenset[int] | None = None

    def centres(self, mask: Array, rng: np.random.Generator) -> Array | None:
        """Indices of random voxels of a mask, or None if it is empty."""
        inside = np.flatnonzero(mask)
        if not inside.size:
            return None
        return np.stack(np.unravel_index(rng.choice(inside, CENTRES), mask.shape), axis=1)

    def pieces(self, mask: Array) -> list[tuple[Array, float]]:
        """The centre index, and the enclosing radius in mm, of each connected piece of a mask."""
        numbered, count = cc3d.connected_components(mask, return_N=True)
        points, owner = np.argwhere(numbered), numbered[numbered > 0]
        found = []
        for number in range(1, count + 1):
            own = points[owner == number]
            centre = own.mean(axis=0)
            radius_mm = np.linalg.norm((own - centre) * self.spacing_mm, axis=1).max()
            found.append((centre, float(radius_mm)))
        return found


def prepare(
    example: Example, model: Model, stage: Stage, *, margin_mm: float | None = None
) -> Case:
    """With a margin, only that much around the label is kept."""
    scan, label = example.scan.canonical(), example.label.canonical()
    if margin_mm is not None:
        middle = tuple(slice(size // 2, size // 2 + 1) for size in scan.shape)
        box = grow_box(bounding_box(label.array) or middle, margin_mm / scan.spacing_mm, scan.shape)
        scan, label = scan.crop(box), label.crop(box)
    step = np.array(stage.spacing_mm) / scan.spacing_mm
    step[step < _OVERSAMPLING] = 1
    lattice = Lattice.covering(tuple(slice(0, size) for size in scan.shape), step)
    low, high = model.window
    image = (resample(scan.array, lattice, window=model.window) - low) * (255 / (high - low))
    return Case(
        image=np.rint(image).astype(np.uint8),
        label=nearest(label.array, lattice).astype(np.uint8),
        spacing_mm=scan.spacing_mm * step,
        weight=example.weight,
        labelled=example.labelled,
    )
