"""How each model is trained: from nothing for shipping, and further on a site's labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from renal_core.models import Model, Stage
from renal_trainers.cases import Case
from renal_trainers.loop import Schedule
from renal_trainers.sampler import Sampler

#: By the stage's name and the kind of device.
type Schedules = Mapping[tuple[str, str], Schedule]


@dataclass(frozen=True)
class Recipe:
    public: Callable[[Path, bool, Model, Stage, torch.device, np.random.Generator], Sampler[Any]]
    """Patches of the public data in a folder, with or without holding validation cases out."""
    shipping: Schedules
    site: Callable[[Sequence[Case], Model, Stage, torch.device, np.random.Generator], Sampler[Case]]
    tuning: Schedules
    notes: Callable[[Sampler[Any], Mapping[str, Any]], dict[str, Any]] = lambda source, before: {}
    """What the weights file must record of a training, given the notes of its starting weights."""


def recipe_for(model: Model) -> Recipe:
    match model.modality:
        case "CT":
            from renal_trainers.ct.recipe import RECIPE
        case "MR":
            from renal_trainers.mr.recipe import RECIPE
        case "US":
            from renal_trainers.us.recipe import RECIPE
        case _:
            from renal_trainers.pas.recipe import RECIPE
    return RECIPE
