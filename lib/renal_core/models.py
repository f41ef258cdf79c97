"""Model declarations, which the one inference path and the one training loop consume."""

from __future__ import annotations

from dataclasses import dataclass

from renal_core.errors import NotFoundError
from renal_core.labels import Ct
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
    labels: dict[str, int]
    window: tuple[float, float]
    """Intensities are clipped to this range before anything else."""
    finder: Stage
    """Runs coarsely over the whole scan."""
    segmenter: Stage
    """Runs around what the finder found."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.finder, self.segmenter


_KIDNEY_WITH_LESIONS = frozenset(Ct)
_LESIONS = frozenset({Ct.tumor, Ct.cyst})

CT_KIDNEY_TUMOR = Model(
    name="ct_kidney_tumor",
    description="Kidneys, tumours and cysts on CT, with or without contrast",
    modality="CT",
    labels={label.name: label.value for label in Ct},
    window=(-125.0, 275.0),
    finder=Stage(
        "finder",
        spacing_mm=(6.0, 4.0, 4.0),
        regions=(_KIDNEY_WITH_LESIONS, _LESIONS),
        architecture=Architecture((8, 24, 48, 80), (0, 0, 1, 1), context=2, outputs=2),
    ),
    segmenter=Stage(
        "segmenter",
        spacing_mm=(3.0, 1.3, 1.3),
        regions=(_KIDNEY_WITH_LESIONS, _LESIONS, frozenset({Ct.tumor})),
        architecture=Architecture(
            (16, 32, 64, 112, 160), (0, 1, 1, 1, 1), context=2, outputs=3, hints=True
        ),
    ),
)

MODELS = {model.name: model for model in (CT_KIDNEY_TUMOR,)}
DEFAULT_MODEL = CT_KIDNEY_TUMOR.name


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise NotFoundError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    return MODELS[name]
