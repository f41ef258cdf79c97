"""What a model declares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from renal_core.network import Architecture

#: A click's hint falls to 1/e at this distance.
HINT_DECAY_MM = 8.0


@dataclass(frozen=True)
class Stage:
    """One network and the grid that it works on."""

    name: str
    spacing_mm: tuple[float, float, float]
    """Along the canonical axes: head, back, left."""
    regions: tuple[frozenset[int], ...]
    """The label values that each output stands for. Regions may nest."""
    architecture: Architecture


@dataclass(frozen=True)
class Model:
    """What a model takes, what it gives, and the networks in between."""

    name: str
    description: str
    modality: str
    """DICOM's code: ``CT``, ``MR``, ``US``, or ``SM`` for slide microscopy."""
    labels: dict[str, int]
    window: tuple[float, float]
    """The range of intensities that the networks see."""
    segmenter: Stage
    finder: Stage | None = None
    """Runs coarsely over the whole scan, so that the segmenter need only run around its finds."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self.finder, self.segmenter) if self.finder else (self.segmenter,)


def network_input(intensities: Any, window: tuple[float, float]) -> Any:
    """An array or a tensor, with a model's window mapped to the range -1 to 1."""
    low, high = window
    return (intensities - low) * (2 / (high - low)) - 1
