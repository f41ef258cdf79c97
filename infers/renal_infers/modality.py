"""Telling what kind of scan this is, and refusing those that a model was not made for."""

from __future__ import annotations

import numpy as np

from renal_core.errors import ModalityError
from renal_core.formats.limits import check_extent
from renal_core.labels import FLAT
from renal_core.own_models import AnyModel
from renal_core.pictures import RGB
from renal_core.volume import Array, Volume

#: Fat and air are below this on CT. MR and plain pictures have nothing there.
_FAT_BELOW_HU = -30.0
_MIN_FAT_OR_AIR_SHARE = 0.002

#: On CT, this share of a scan or more is fat, and this share is soft tissue.
_FAT_HU, _TISSUE_HU = (-130, -60), (0, 100)
_MIN_TISSUE_SHARE = 0.015

#: Half of the soft tissue spans less than this share of its distance from the darkest value:
#: only on CT, and mostly on CT. A coil's uneven field widens it on MR.
_ONLY_CT_SPREAD, _MOSTLY_CT_SPREAD = 0.2, 0.4

#: A window piles values up at its ends: to so many times those in the next twentieth of it.
_BLACK_PILE, _WHITE_PILE, _NEXT_TO_END = 0.2, 1.5, 0.05

_MOST_LABEL_VALUES = 16

#: Glass is bright and dense stain is purple. An ultrasound screen is mostly dark and grey.
_SLIDE_BRIGHTER_THAN, _PURPLE_ABOVE_GREEN = 110, 10


def guess_modality(scan: Volume) -> str:
    """What the file states, or else what its values look like: NIfTI and NRRD state nothing."""
    if scan.modality:
        return scan.modality
    sample = _sample(scan)
    if scan.array.dtype == RGB and _is_stained(scan):
        return "SM"
    if _has_fat_or_air(sample):
        return "CT"
    _check_not_a_label(sample)
    if scan.array.dtype == RGB or not scan.calibrated or 1 in scan.shape:
        return "US"
    if _is_rescaled_ct(sample):
        raise ModalityError(
            f"its values run from {sample.min():.4g} to {sample.max():.4g} and look like CT that "
            "was windowed or rescaled; give it in Hounsfield units, or if it is MR, name its model"
        )
    return "MR"


def check_modality(scan: Volume, model: AnyModel) -> None:
    """Go by what the file states, and for CT and MR by its size and values too."""
    if scan.modality and scan.modality != model.modality:
        raise ModalityError(f"this is {scan.modality}, but {model.name} takes {model.modality}")
    if model.modality not in ("CT", "MR"):
        return
    sample = _sample(scan)
    if scan.array.dtype == RGB or not scan.calibrated:
        _check_not_a_label(sample)
        raise ModalityError(f"this is a picture, but {model.name} takes {model.modality} volumes")
    check_extent(scan)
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


def check_is_scan(scan: Volume) -> None:
    """Refuse what no model takes, whichever is named."""
    if scan.modality not in FLAT and scan.array.dtype != RGB:
        if not _has_fat_or_air(sample := _sample(scan)):
            _check_not_a_label(sample)
        # A clip that was saved as a volume may have pixels of 1 mm, for want of a scale.
        if scan.calibrated and 1 not in scan.shape and scan.array.dtype != np.uint8:
            check_extent(scan)


def _sample(scan: Volume) -> Array:
    sparse = scan.sparse(48).array
    values = sparse["G"] if sparse.dtype == RGB else sparse
    if not np.isfinite(values).any():
        raise ModalityError("the scan is blank")
    return np.asarray(values[np.isfinite(values)], np.float64)


def _is_stained(scan: Volume) -> bool:
    red, green, blue = (scan.sparse(48).array[band].astype(int) for band in "RGB")
    purple = np.median(np.minimum(red, blue) - green) > _PURPLE_ABOVE_GREEN
    return bool(purple or np.median(green) > _SLIDE_BRIGHTER_THAN)


def _has_fat_or_air(sample: Array) -> bool:
    return bool(np.mean(sample < _FAT_BELOW_HU) >= _MIN_FAT_OR_AIR_SHARE)


def _is_rescaled_ct(sample: Array) -> bool:
    """MR may show any two of the four signs of a window: it is masked, saturates and is scaled."""
    level = (sample - sample.min()) / np.ptp(sample)
    spread = _tissue_spread(level)
    signs = (
        sample.max() <= np.iinfo(np.uint8).max,
        _piles_up(level, _BLACK_PILE),
        _piles_up(1 - level, _WHITE_PILE),
        spread < _MOSTLY_CT_SPREAD,
    )
    return spread < _ONLY_CT_SPREAD or sum(map(bool, signs)) > 2


def _piles_up(level: Array, times: float) -> bool:
    return bool(np.sum(level == 0) > times * np.sum((level > 0) & (level < _NEXT_TO_END)))


def _tissue_spread(level: Array) -> float:
    """The narrowest range that holds half of the brighter values, as a share of its middle."""
    tissue = np.sort(level[(level > level.mean()) & (level < 1)])
    half = len(tissue) // 2
    low, high = tissue[: len(tissue) - half], tissue[half:]
    return float(np.min(2 * (high - low) / (high + low), initial=1))


def _check_not_a_label(sample: Array) -> None:
    count = len(np.unique(sample))
    if count <= _MOST_LABEL_VALUES:
        kind = f"with {count} different values, it looks like a label"
        raise ModalityError(f"this is not a scan: {'it is blank' if count == 1 else kind}")
