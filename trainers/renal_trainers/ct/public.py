"""The public CT sets that the shipped model learns from, in the model's own coding."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import numpy as np
from scipy import ndimage

from renal_core.labels import Ct
from renal_core.volume import Volume, bounding_box
from renal_trainers.cases import Example
from renal_trainers.ct.patches import KIDNEY_OR_CYST
from renal_trainers.public import pairs

#: Each whole scan is drawn as often as this many slabs: they hold the healthy anatomy.
_WHOLE_SCAN_WEIGHT = 5.0

#: Kidney darker than this is unenhanced: a plain scan as a whole, or a cyst in places.
_UNENHANCED_HU = 45.0


def examples(data: Path, *, hold_out: bool) -> Iterator[Example]:
    """The train splits. The networks are blind to side, so any kidney is coded as the right."""
    yield from starmap(from_kits, pairs(data / "ct_kits_slabs/train", hold_out))
    yield from btcv_examples(data, hold_out=hold_out)


def btcv_examples(data: Path, *, hold_out: bool = False) -> Iterator[Example]:
    return starmap(_from_btcv, pairs(data / "ct_btcv/train", hold_out))


def from_kits(scan: Volume, label: Volume) -> Example:
    values = np.array([0, Ct.kidney_right, Ct.tumor, Ct.cyst], np.uint8)
    return Example(scan, label.with_array(values[label.array.astype(np.uint8)]))


def _from_btcv(scan: Volume, label: Volume) -> Example:
    """BTCV counts cysts as kidney, so whatever is dark enough to be one is left undecided."""
    kidney = np.isin(label.array, (2, 3))
    coded = kidney.astype(np.uint8) * np.uint8(Ct.kidney_right)
    box = bounding_box(coded) or ()
    plain = np.median(scan.array[kidney]) < _UNENHANCED_HU
    smooth = ndimage.gaussian_filter(scan.array[box].astype(np.float32), 1.5 / scan.spacing_mm)
    limit = 12.0 if plain else _UNENHANCED_HU
    dark = ndimage.binary_erosion(kidney[box], np.ones((3, 3, 1))) & (smooth < limit)
    coded[box][ndimage.binary_dilation(dark, iterations=2) & kidney[box]] = KIDNEY_OR_CYST
    return Example(scan, label.with_array(coded), _WHOLE_SCAN_WEIGHT * (2 if plain else 1))
