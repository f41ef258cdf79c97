"""Labelled MR scans, reduced to what the network trains on."""

from __future__ import annotations

import numpy as np

from renal_core.models import Model, Stage
from renal_core.resample import Lattice, nearest
from renal_infers.mr_grid import Exposure, slice_view, stage_step
from renal_trainers.cases import Case, Example

#: Cases keep their own pixels up to this many for each of the stage's, for sharp outlines.
_MOST_PIXELS = 2.05


def prepare_case(example: Example, model: Model, stage: Stage) -> Case:
    view = slice_view(example.scan)
    exposure, on_stage = Exposure(view), stage_step(view, stage)
    step = np.array([on_stage[0], *np.maximum(on_stage[1:] / _MOST_PIXELS, 1)])
    lattice = Lattice.covering(exposure.body, step)
    return Case(
        image=np.rint(255 * exposure.sample(lattice)).astype(np.uint8),
        label=nearest(slice_view(example.label).array, lattice).astype(np.uint8),
        spacing_mm=stage.spacing_mm * step / on_stage,
        weight=example.weight,
        labelled=example.labelled,
    )
