"""The CT model."""

from renal_core.labels import Ct
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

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
