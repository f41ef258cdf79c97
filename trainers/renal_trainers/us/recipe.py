"""How ``us_kidney`` is trained."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from renal_core.models import Model, Stage
from renal_core.models.us import GRID
from renal_trainers.loop import Schedule
from renal_trainers.public import pairs
from renal_trainers.recipes import Recipe
from renal_trainers.us.anatomy import body_from
from renal_trainers.us.patches import SimulatedPatches, SitePatches

_FRAME = (1, *GRID)


def _public_patches(
    data: Path,
    hold_out: bool,
    model: Model,
    stage: Stage,
    device: torch.device,
    rng: np.random.Generator,
) -> SimulatedPatches:
    bodies = [body_from(*pair) for pair in pairs(data / "ct_btcv/train", hold_out)]
    return SimulatedPatches(bodies, model, stage, device, rng)


RECIPE = Recipe(
    public=_public_patches,
    shipping={
        ("segmenter", "cpu"): Schedule(12, _FRAME, 3.5e-3, settle_at=0.85),
        ("segmenter", "cuda"): Schedule(32, _FRAME, 4e-3, settle_at=0.85),
    },
    site=SitePatches,
    tuning={
        ("segmenter", "cpu"): Schedule(12, _FRAME, 5e-4, settle_at=0),
        ("segmenter", "cuda"): Schedule(32, _FRAME, 5e-4, settle_at=0),
    },
)
