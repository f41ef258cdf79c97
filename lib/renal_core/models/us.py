"""The ultrasound model."""

from renal_core.labels import Us
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

#: The rows and columns of cells that a fan is fitted into, whatever its size in millimetres.
GRID = (48, 64)

US_KIDNEY = Model(
    name="us_kidney",
    description="Kidney parenchyma and central complex on B-mode ultrasound",
    modality="US",
    labels={label.name: label.value for label in Us},
    window=(0.0, 255.0),
    segmenter=Stage(
        "segmenter",
        # Nominal: that of a fan 16 cm deep. Most pictures have no calibration.
        spacing_mm=(1.0, 3.5, 3.5),
        regions=(frozenset(Us), frozenset({Us.central_complex})),
        # A cell's planes are the contrast of its 2 × 2 pixels, and its brightness.
        architecture=Architecture(
            (16, 32, 48, 64, 64), (0, 0, 1, 2, 1), context=0, outputs=2, colours=5
        ),
    ),
)
