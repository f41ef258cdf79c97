"""What the patch samplers of all modalities have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from renal_core.models import Model, Stage
from renal_core.volume import Array
from renal_trainers.cases import Case
from renal_trainers.sampling import Patches


@dataclass(eq=False)
class Sampler[T](ABC):
    """Draws batches for one stage. A modality prepares its cases in ``__post_init__``."""

    cases: Sequence[T]
    model: Model
    stage: Stage
    device: torch.device
    rng: np.random.Generator

    @abstractmethod
    def __post_init__(self) -> None: ...

    @abstractmethod
    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches: ...

    @property
    def window(self) -> tuple[float, float]:
        return self.model.window

    def pictures(self, patches: Iterable[tuple[Array, Array, Array]]) -> Patches:
        """A batch from each patch's image, target and known, all (height, width, planes)."""
        image, target, known = (
            torch.from_numpy(np.stack(part)).to(self.device) for part in zip(*patches, strict=True)
        )
        return Patches(image.movedim(-1, 1), target[:, None], known[:, None])


def chances_of(cases: Sequence[Case]) -> Array:
    weights = np.array([case.weight for case in cases])
    return np.asarray(weights / weights.sum())
