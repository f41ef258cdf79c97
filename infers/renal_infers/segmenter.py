"""The one inference path. Each modality adds how it is sampled, and its anatomical rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from renal_core.models import Model, Stage
from renal_core.own_models import AnyModel
from renal_core.resample import Lattice
from renal_core.volume import Array, Box, Volume
from renal_core.weights import Weights
from renal_infers.runtime import load_network, resolve_device
from renal_infers.stage import probabilities


@dataclass(frozen=True, eq=False)
class Crop:
    """What the segmenter saw and thought in one part of a scan, on its own grid."""

    box: Box
    """In the segmentation's ``view``."""
    lattice: Lattice
    image: Volume
    """In the units of the model's window; grey, even for a colour picture."""
    probability: Array
    """(regions, ...) as the networks gave it."""
    drawn: Array
    """Like ``probability``: what is in the label after the anatomical rules."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    scan: Volume
    label: Volume
    """On the scan's own grid."""
    crops: list[Crop]

    expected: ClassVar[tuple[int, ...]] = (0,)
    """The regions that such a scan nearly always shows."""
    unscored: ClassVar[tuple[int, ...]] = ()
    """The regions that do not count towards its uncertainty."""
    has_probabilities: ClassVar[bool] = True
    """Without them there are no crops, and no uncertainty."""

    def view(self, volume: Volume) -> Volume:
        """A volume on the scan's grid, with its axes as the crops have them."""
        return volume.canonical()

    def qualified(self, figures: dict[str, Any]) -> dict[str, Any]:
        """The label's measurements, with what a reader must know of how it was made."""
        return figures


class Drafter(ABC):
    """A model that is ready to run, ours or a registered one. Threads may share one."""

    def __init__(self, model: AnyModel, version: str) -> None:
        self.model = model
        self.version = version
        self._pause: Callable[[], None] = lambda: None

    @abstractmethod
    def __call__(self, scan: Volume) -> Segmentation:
        """Raises ``RenalError`` for a scan that the model was not made for."""

    @abstractmethod
    def measure(self, segmentation: Segmentation) -> dict[str, Any]:
        """The measurements of one of this model's results, as JSON."""

    def pausing(self, pause: Callable[[], None]) -> Self:
        """The same model, calling ``pause`` before each use of a network."""
        twin = copy(self)
        twin._pause = pause
        return twin


class Segmenter(Drafter):
    """One of our models, with its weights loaded."""

    model: Model

    def __init__(self, weights: Weights, *, device: str = "auto") -> None:
        super().__init__(weights.model, weights.version)
        self.notes = weights.notes
        self.device = resolve_device(device)
        self._networks = {
            stage.name: load_network(stage.architecture, weights.stages[stage.name], self.device)
            for stage in self.model.stages
        }

    def predict(self, stage: Stage, image: Array, hints: Array | None = None) -> Array:
        """Each output's probability for an image on the stage's grid."""
        self._pause()
        return probabilities(self._networks[stage.name], stage, image, self.model.window, hints)
