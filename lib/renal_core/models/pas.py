"""The biopsy slide model."""

from renal_core.labels import Pas
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

PAS_BIOPSY = Model(
    name="pas_biopsy",
    description="Tissue structures in PAS-stained kidney biopsy slides",
    modality="SM",
    labels={label.name: label.value for label in Pas},
    window=(0.0, 255.0),
    segmenter=Stage(
        "segmenter",
        spacing_mm=(1.0, 0.001, 0.001),
        regions=tuple(frozenset({label}) for label in Pas),
        architecture=Architecture(
            (8, 16, 32, 64, 96), (0, 0, 1, 1, 1), context=0, outputs=9, colours=3
        ),
    ),
)
