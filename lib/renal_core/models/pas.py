"""The biopsy slide model."""

from renal_core.labels import Pas
from renal_core.models.declaration import Model, Stage
from renal_core.network import Architecture

#: Slides are read, and labels drawn, at this many µm a pixel.
UM_PER_PX = 1.0

#: The network sees three pixels for every eight, so that it takes in a whole glomerulus cheaply.
_NETWORK_MM = UM_PER_PX * 8 / 3 / 1000

#: Each family of classes, under its ordinary member. That member's output stands for the whole
#: family. The output of another member says whether something of the family is of that kind.
FAMILIES: dict[Pas, tuple[Pas, ...]] = {
    Pas.glomerulus: (Pas.sclerotic_glomerulus, Pas.empty_bowman_space),
    Pas.tubule: (Pas.atrophic_tubule,),
    Pas.capsule: (),
    Pas.artery: (),
    Pas.interstitium: (),
}

#: Class n has the output n - 1. This last output marks the borders of structures.
BORDER = len(Pas)

PAS_BIOPSY = Model(
    name="pas_biopsy",
    description="Tissue structures in PAS-stained kidney biopsy slides",
    modality="SM",
    labels={label.name: label.value for label in Pas},
    window=(0.0, 255.0),
    segmenter=Stage(
        "segmenter",
        spacing_mm=(1.0, _NETWORK_MM, _NETWORK_MM),
        regions=tuple(frozenset({label, *FAMILIES.get(label, ())}) for label in Pas),
        architecture=Architecture(
            (8, 24, 40, 64, 96), (0, 0, 1, 1, 1), context=0, outputs=BORDER + 1, colours=3
        ),
    ),
)
