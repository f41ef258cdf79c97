"""Telling what kind of scan this is, and refusing those that a model was not made for."""

from __future__ import annotations

import numpy as np

from renal_core.errors import ModalityError, TooLargeError
from renal_core.models import Model
from renal_core.pictures import RGB
from renal_core.volume import Array, Volume

MAX_EXTENT_MM = 2500.0

#: Fat and air are below this on CT. MR and plain pictures have nothing there.
_FAT_BELOW_HU = -30.0
_MIN_FAT_OR_AIR_SHARE = 0.002

#: On CT, this share of a scan or more is fat, and this share is soft tissue.
_FAT_HU, _TISSUE_HU = (-130, -60), (0, 100)
_MIN_TISSUE_SHARE = 0.015

#: Against their distance from air, tissues differ less than this on CT, and more on MR.
_CT_TISSUE_SPREAD = 0.2

_MOST_LABEL_VALUES = 16

#: Stained tissue and glass are bright, and an ultrasound screen is mostly dark.
_SLIDE_BRIGHTER_THAN = 110


def guess_modality(scan: Volume) -> str:
    """What the file states, or else what its values look like: NIfTI and NRRD state nothing."""
    if scan.modality:
        return scan.modality
    sample = _sample(scan)
    if scan.array.dtype == RGB:
        return "SM" if np.median(sample) > _SLIDE_BRIGHTER_THAN else "US"
    if _has_fat_or_air(sample):
        return "CT"
    if not scan.calibrated or 1 in scan.shape:
        return "US"
    _check_not_a_label(sample)
    first, middle, third = np.percentile(sample[sample > sample.mean()], (25, 50, 75))
    if third - first < _CT_TISSUE_SPREAD * (middle - np.percentile(sample, 1)):
        raise ModalityError(
            f"its values run from {sample.min():.4g} to {sample.max():.4g} and look like CT that "
            "is not in Hounsfield units; rescale it, or name the MR model if it is MR"
        )
    return "MR"


def check_modality(scan: Volume, model: Model) -> None:
    """Go by what the file states, and for CT and MR by its values too."""
    if scan.modality and scan.modality != model.modality:
        raise ModalityError(f"this is {scan.modality}, but {model.name} takes {model.modality}")
    if model.modality not in ("CT", "MR"):
        return
    if scan.array.dtype == RGB or not scan.calibrated:
        raise ModalityError(f"this is a picture, but {model.name} takes {model.modality} volumes")
    sample = _sample(scan)
    if model.modality == "MR":
        _check_not_a_label(sample)
        shares = (np.mean((sample > low) & (sample < high)) for low, high in (_FAT_HU, _TISSUE_HU))
        if min(shares) > _MIN_TISSUE_SHARE:
            raise ModalityError(
                f"{model.name} takes MR, but this looks like CT in Hounsfield units"
            )
    elif not _has_fat_or_air(sample):
        raise ModalityError(
            f"{model.name} takes CT in Hounsfield units, but these values run from "
            f"{sample.min():.4g} to {sample.max():.4g}, with no fat or air below "
            f"{_FAT_BELOW_HU:.0f}; it looks like MR, a label or a rescaled image"
        )


def check_extent(scan: Volume) -> None:
    extent = scan.spacing_mm * scan.shape
    if extent.max() > MAX_EXTENT_MM or np.median(extent) > MAX_EXTENT_MM / 2:
        raise TooLargeError(
            f"the header makes the scan {' × '.join(f'{mm:.0f}' for mm in extent)} mm, which is "
            "larger than a patient; check its voxel size"
        )


def _sample(scan: Volume) -> Array:
    sparse = scan.array[tuple(slice(None, None, max(size // 48, 1)) for size in scan.shape)]
    values = sparse["G"] if sparse.dtype == RGB else sparse
    if not np.isfinite(values).any():
        raise ModalityError("the scan is blank")
    return np.asarray(values[np.isfinite(values)], np.float64)


def _has_fat_or_air(sample: Array) -> bool:
    return bool(np.mean(sample < _FAT_BELOW_HU) >= _MIN_FAT_OR_AIR_SHARE)


def _check_not_a_label(sample: Array) -> None:
    count = len(np.unique(sample))
    if count <= _MOST_LABEL_VALUES:
        kind = "it is blank" if count == 1 else "it looks like a label"
        raise ModalityError(f"this is not a scan: with {count} different values, {kind}")
