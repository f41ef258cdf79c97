"""The ultrasound model."""

from renal_core.labels import Us
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

US_KIDNEY = Model(
    name="us_kidney",
    description="Kidney parenchyma and central complex on B-mode ultrasound",
    modality="US",
    labels={label.name: label.value for label in Us},
    window=(0.0, 255.0),
    segmenter=Stage(
        "segmenter",
        spacing_mm=(1.0, 1.5, 1.5),
        regions=(frozenset(Us), frozenset({Us.central_complex})),
        architecture=Architecture((8, 16, 32, 64, 96), (0, 0, 1, 1, 1), context=0, outputs=2),
    ),
)
