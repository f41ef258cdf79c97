"""How ``pas_biopsy`` is trained."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from renal_core.biopsy_phantom import biopsy_phantom
from renal_core.labels import Pas
from renal_core.models import Model, Stage
from renal_trainers.loop import Schedule
from renal_trainers.pas import public
from renal_trainers.pas.cases import prepare_case
from renal_trainers.pas.patches import PasPatches, assessed
from renal_trainers.pas.site import SitePatches
from renal_trainers.recipes import Recipe
from renal_trainers.sampler import Sampler

#: Generated tiles give the outputs that no public tile labels a start, for a site to build on.
_GENERATED_TILES, _GENERATED_SHARE = 8, 0.025

#: What the public tiles teach well enough to report. The model card has the figures of the rest.
_RELIABLE = {Pas.glomerulus, Pas.sclerotic_glomerulus}


def _public_patches(
    data: Path,
    hold_out: bool,
    model: Model,
    stage: Stage,
    device: torch.device,
    rng: np.random.Generator,
) -> PasPatches:
    weight = _GENERATED_SHARE / _GENERATED_TILES
    generated = (
        public.example(*biopsy_phantom(700, 900, seed)[:2], 1.0, weight, frozenset(Pas))
        for seed in range(_GENERATED_TILES)
    )
    examples = [*public.examples(data, hold_out=hold_out), *generated]
    cases = [prepare_case(example, model, stage) for example in examples]
    source = PasPatches(cases, model, stage, device, rng)
    source.taught &= _RELIABLE
    return source


def _notes(source: Sampler[Any], before: Mapping[str, Any]) -> dict[str, Any]:
    assert isinstance(source, PasPatches)
    return {"assessed": assessed(source.taught | {Pas[n] for n in before.get("assessed", ())})}


RECIPE = Recipe(
    public=_public_patches,
    shipping={
        ("segmenter", "cpu"): Schedule(5, (1, 128, 128), 3.5e-3, settle_at=0.85),
        ("segmenter", "cuda"): Schedule(24, (1, 192, 192), 3e-3),
    },
    site=SitePatches,
    tuning={
        ("segmenter", "cpu"): Schedule(4, (1, 96, 96), 3e-3, settle_at=0),
        ("segmenter", "cuda"): Schedule(12, (1, 192, 192), 2e-3, settle_at=0),
    },
    notes=_notes,
)
