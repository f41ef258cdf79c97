"""Model declarations, which the one inference path and the one training loop consume."""

from renal_core.errors import NotFoundError
from renal_core.models.ct import CT_KIDNEY_TUMOR
from renal_core.models.declaration import HINT_DECAY_MM, Model, Stage, network_input
from renal_core.models.mr import MR_KIDNEY_LIVER
from renal_core.models.pas import PAS_BIOPSY
from renal_core.models.us import US_KIDNEY

__all__ = [
    "CT_KIDNEY_TUMOR",
    "DEFAULT_MODEL",
    "HINT_DECAY_MM",
    "MODELS",
    "MR_KIDNEY_LIVER",
    "PAS_BIOPSY",
    "US_KIDNEY",
    "Model",
    "Stage",
    "model_named",
    "network_input",
]

MODELS = {model.name: model for model in (CT_KIDNEY_TUMOR, MR_KIDNEY_LIVER, US_KIDNEY, PAS_BIOPSY)}
DEFAULT_MODEL = CT_KIDNEY_TUMOR.name


def model_named(name: str) -> Model:
    if name not in MODELS:
        raise NotFoundError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    return MODELS[name]
