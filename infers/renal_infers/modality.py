"""Refusing scans that a model was not made for."""

from __future__ import annotations

import numpy as np

from renal_core.errors import ModalityError
from renal_core.models import Model
from renal_core.volume import Volume

#: Fat and air are below this on CT. MR and plain pictures have nothing there.
_FAT_BELOW_HU = -30.0
_MIN_FAT_OR_AIR_SHARE = 0.002


def check_modality(scan: Volume, model: Model) -> None:
    """Go by what the file states, and by its values too: NIfTI and NRRD state nothing."""
    if scan.modality and scan.modality != model.modality:
        raise ModalityError(f"this is {scan.modality}, but {model.name} takes {model.modality}")
    sample = scan.array[tuple(slice(None, None, max(size // 48, 1)) for size in scan.shape)]
    if np.mean(sample < _FAT_BELOW_HU) < _MIN_FAT_OR_AIR_SHARE:
        raise ModalityError(
            f"{model.name} takes CT in Hounsfield units, but these values run from "
            f"{np.nanmin(sample):.4g} to {np.nanmax(sample):.4g}, with no fat or air below "
            f"{_FAT_BELOW_HU:.0f}; it looks like MR, a label or a rescaled image"
        )
