"""The MR model."""

from renal_core.labels import Mr
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

MR_KIDNEY_LIVER = Model(
    name="mr_kidney_liver",
    description="Kidneys and liver on axial or coronal T2-weighted MR",
    modality="MR",
    labels={label.name: label.value for label in Mr},
    window=(0.0, 1.0),
    segmenter=Stage(
        "segmenter",
        spacing_mm=(6.0, 2.5, 2.5),
        regions=(frozenset({Mr.kidney_right, Mr.kidney_left}), frozenset({Mr.liver})),
        architecture=Architecture(
            (8, 24, 40, 64, 96), (0, 0, 1, 1, 1), context=1, outputs=2, observers=3
        ),
    ),
)
