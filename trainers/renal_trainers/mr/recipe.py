"""How ``mr_kidney_liver`` is trained."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from renal_core.models import Model, Stage
from renal_trainers.loop import Schedule
from renal_trainers.mr import public
from renal_trainers.mr.cases import prepare_case
from renal_trainers.mr.patches import MrPatches
from renal_trainers.recipes import Recipe


def _public_patches(
    data: Path,
    hold_out: bool,
    model: Model,
    stage: Stage,
    device: torch.device,
    rng: np.random.Generator,
) -> MrPatches:
    cases = [prepare_case(x, model, stage) for x in public.examples(data, rng, hold_out=hold_out)]
    return MrPatches(cases, model, stage, device, rng)


RECIPE = Recipe(
    public=_public_patches,
    shipping={
        ("segmenter", "cpu"): Schedule(4, (4, 96, 96), 4e-3, settle_at=0.6),
        ("segmenter", "cuda"): Schedule(32, (8, 128, 128), 2e-3),
    },
    site=MrPatches,
    # A site's disease is far from what the model knows, so it learns faster than the CT model.
    tuning={
        ("segmenter", "cpu"): Schedule(5, (3, 96, 96), 1e-3, settle_at=0),
        ("segmenter", "cuda"): Schedule(16, (6, 128, 128), 6e-4, settle_at=0),
    },
)
