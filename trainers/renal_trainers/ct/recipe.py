"""How ``ct_kidney_tumor`` is trained."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from renal_core.models import Model, Stage
from renal_trainers.cases import prepare
from renal_trainers.ct import generated, public
from renal_trainers.ct.patches import CtPatches
from renal_trainers.loop import Schedule
from renal_trainers.recipes import Recipe


def _public_patches(
    data: Path,
    hold_out: bool,
    model: Model,
    stage: Stage,
    device: torch.device,
    rng: np.random.Generator,
) -> CtPatches:
    examples = [*public.examples(data, hold_out=hold_out), *generated.examples()]
    cases = [prepare(example, model, stage) for example in examples]
    return CtPatches(cases, model, stage, device, rng)


RECIPE = Recipe(
    public=_public_patches,
    # A CPU learns more from many small steps than from a few large ones.
    shipping={
        ("finder", "cuda"): Schedule(96, (8, 64, 64), 4e-3),
        ("finder", "cpu"): Schedule(10, (3, 48, 48), 5e-3, settle_at=0.9),
        ("segmenter", "cuda"): Schedule(48, (8, 112, 112), 2e-3),
        ("segmenter", "cpu"): Schedule(7, (3, 80, 80), 3.5e-3, settle_at=0.8),
    },
    site=CtPatches,
    tuning={
        ("finder", "cpu"): Schedule(6, (4, 48, 48), 2e-4, settle_at=0),
        ("finder", "cuda"): Schedule(24, (8, 64, 64), 2e-4, settle_at=0),
        ("segmenter", "cpu"): Schedule(4, (4, 96, 96), 2e-4, settle_at=0),
        ("segmenter", "cuda"): Schedule(16, (8, 112, 112), 2e-4, settle_at=0),
    },
)
