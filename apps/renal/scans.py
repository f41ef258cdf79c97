"""Which model a scan is for, and the scale of a picture that states none."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from renal_core.errors import ModalityError, RenalError
from renal_core.labels import FLAT
from renal_core.models import MODELS, Model
from renal_core.own_models import AnyModel, default_for
from renal_core.pictures import RGB, frames_of, picture
from renal_core.volume import Volume
from renal_infers.modality import check_modality, guess_modality

BY_MODALITY = {model.modality: model for model in MODELS.values()}

_LOOKS = {"CT": "CT", "MR": "MR", "US": "ultrasound", "SM": "stained tissue"}

#: Ultrasound always has some pixels darker than this, and stained tissue has few.
_BLACK = 25


@dataclass(frozen=True)
class Scale:
    """The size of a pixel, as a user gave it. Neither is ever applied to the other's pictures."""

    um_per_px: float | None = None
    """Of slide tiles."""
    mm_per_px: float | None = None
    """Of ultrasound."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | float) and 1e-3 <= value <= 100):
                raise RenalError(f"{name} must be a number from 0.001 to 100, and is {value!r}")

    def mm(self, modality: str | None) -> float | None:
        if modality == "SM":
            return self.um_per_px and self.um_per_px / 1000
        return self.mm_per_px if modality == "US" else None


NO_SCALE = Scale()


def model_for(modality: str | None) -> Model:
    if modality is None or modality not in BY_MODALITY:
        raise ModalityError(f"this is {modality}; the models take {', '.join(BY_MODALITY)}")
    return BY_MODALITY[modality]


def default_model(modality: str | None) -> AnyModel:
    """Ours, unless an admin has put a registered model in its place."""
    return default_for(modality) or model_for(modality)


def identified(scan: Volume, model: AnyModel | None = None, scale: Scale = NO_SCALE) -> Volume:
    """The scan with its modality stated. It must be that of ``model``, if one is asked for."""
    if model:
        check_modality(scan, model)
        if model.modality in FLAT and not scan.modality and not _could_be(scan, model.modality):
            looks = _LOOKS[guess_modality(scan)]
            raise ModalityError(f"{model.name} takes {_LOOKS[model.modality]}, and this is {looks}")
    return scaled(taken_as(scan, model.modality if model else guess_modality(scan)), scale)


def taken_as(scan: Volume, modality: str) -> Volume:
    """Tools that save a picture as a volume give it pixels of 1 mm when they know no better."""
    invented = modality in FLAT and not scan.modality and (scan.spacing_mm[:2] == 1).all()
    return replace(scan, modality=modality, calibrated=scan.calibrated and not invented)


def likely_modality(scan: Volume, preferred: AnyModel | None = None) -> str:
    """That of the preferred model if it takes the scan. CT, whose model says why not, if none."""
    with suppress(ModalityError):
        return identified(scan, preferred).modality or "CT"
    return likely_modality(scan) if preferred else "CT"


def scaled(scan: Volume, scale: Scale) -> Volume:
    """A picture's own scale comes first."""
    mm = scale.mm(scan.modality)
    if mm is None or scan.calibrated:
        return scan
    return picture(frames_of(scan), (mm, mm), scan.modality)


def _could_be(scan: Volume, modality: str) -> bool:
    """Whether it may be ultrasound or a tile, even if it looks more like something else."""
    if scan.array.dtype != RGB:
        return modality == "US" and (scan.array.dtype == np.uint8 or guess_modality(scan) == "US")
    black = np.mean(frames_of(scan)[:, ::4, ::4].max(axis=-1) < _BLACK)
    return (
        bool(black > 0.02 if modality == "US" else black < 0.3) or guess_modality(scan) == modality
    )
