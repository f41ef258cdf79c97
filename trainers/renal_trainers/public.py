"""Reading the public sets of scans, with or without their validation patients."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from pathlib import Path

from renal_core.errors import NotFoundError
from renal_core.formats import nifti
from renal_core.volume import Volume

_FOLDS = 6


def patient(path: Path) -> str:
    """``case_00012_s0018.nii.gz`` is a slab of the patient ``case_00012``."""
    return "_".join(path.name.split(".")[0].split("_")[:2])


def is_validation(path: Path) -> bool:
    """Whether a scan's patient is in the sixth of the train split that can be held out."""
    return zlib.crc32(patient(path).encode()) % _FOLDS == 0


def pairs(folder: Path, hold_out: bool) -> Iterator[tuple[Volume, Volume]]:
    paths = sorted(folder.glob("*.nii.gz"))
    if not paths:
        raise NotFoundError(f"no scans in {folder}")
    for path in paths:
        if not (hold_out and is_validation(path)):
            yield nifti.read(path), nifti.read(folder / "labels/final" / path.name)
