"""What taking a tumour out involves: the bed that it leaves, and the parenchyma that goes too."""

from __future__ import annotations

from collections import defaultdict
from itertools import product

import numpy as np

from renal_core.errors import RenalError
from renal_core.masks import dilate
from renal_core.measurements.anatomy import Kidney, Lesion, box_within, placed
from renal_core.measurements.extents import spread_directions
from renal_core.volume import Array, Volume, grow_box

MAX_MARGIN_MM = 30.0

#: The outermost voxel centres of a rounded shape lie this share of a voxel within its surface.
_INSET_VOXELS = 0.2

_NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def check_margin(margin_mm: float) -> None:
    if not 0 <= margin_mm <= MAX_MARGIN_MM:
        raise RenalError(f"the margin must be from 0 to {MAX_MARGIN_MM:g} mm, not {margin_mm:g}")


def contact_area_mm2(tumor: Lesion, kidney: Kidney) -> float:
    """By Crofton's formula over 13 directions. Adding up voxel faces would give half too much."""
    near = _padded_overlap(tumor, kidney, np.full(3, 2))
    if near is None:
        return 0.0
    own, parenchyma = placed(tumor.piece.mask, near), near.array
    starts = np.flatnonzero(own & dilate(parenchyma))
    offsets = _NEIGHBOURS @ np.array(parenchyma.strides)
    crossings = [
        np.count_nonzero(parenchyma.ravel()[np.concatenate([starts + offset, starts - offset])])
        for offset in offsets
    ]
    steps = _NEIGHBOURS @ near.affine[:3, :3].T
    lengths = np.linalg.norm(steps, axis=1)
    nearest = np.abs(spread_directions(1000) @ (steps / lengths[:, None]).T).argmax(axis=1)
    weights = np.bincount(nearest, minlength=len(steps)) / len(nearest)
    return float(2000 * near.voxel_ml * np.sum(weights * crossings / lengths))


def margin_of(tumor: Lesion, kidney: Kidney, margin_mm: float) -> Volume | None:
    """The kidney's parenchyma within a margin of the tumour, cropped; None if none is near."""
    grid = kidney.parenchyma
    radius_mm = margin_mm + _INSET_VOXELS * grid.spacing_mm.min()
    reach = (radius_mm * np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]), axis=1)).astype(int)
    near = _padded_overlap(tumor, kidney, reach)
    if near is None:
        return None
    own, ball = placed(tumor.piece.mask, near), _ball(near, reach, radius_mm)
    result = near.crop(tuple(map(slice, reach, near.shape - reach)))
    return result.with_array(result.array & _dilated(own, ball))


def _padded_overlap(tumor: Lesion, kidney: Kidney, reach: Array) -> Volume | None:
    """The parenchyma within reach of a tumour's box, with as much empty room again around it."""
    grid = kidney.parenchyma
    box = grow_box(box_within(grid, tumor.piece.mask), reach, grid.shape)
    if any(span.start >= span.stop for span in box):
        return None
    near = grid.crop(box)
    affine = near.affine.copy()
    affine[:3, 3] = near.to_mm(-reach)
    return Volume(np.ascontiguousarray(np.pad(near.array, np.tile(reach[:, None], 2))), affine)


def _ball(grid: Volume, reach: Array, radius_mm: float) -> Array:
    offsets = np.moveaxis(np.indices(tuple(2 * reach + 1)), 0, -1) - reach
    return np.asarray(np.linalg.norm(offsets @ grid.affine[:3, :3].T, axis=-1) <= radius_mm)


def _dilated(mask: Array, ball: Array) -> Array:
    """Wherever the ball fits within the array and meets the mask, taking it a row at a time."""
    rows, lengths, firsts = defaultdict(list), ball.sum(axis=2), ball.argmax(axis=2)
    for i, j in np.argwhere(lengths).tolist():
        rows[lengths[i, j], firsts[i, j]].append((i, j))
    a, b, c = np.subtract(mask.shape, ball.shape) + 1
    bits, smeared, reached = np.zeros((a, b, -(-c // 8)), np.uint8), mask.flatten(), 1
    for (length, k), places in sorted(rows.items()):
        for _ in range(length - reached):
            smeared[:-1] = smeared[:-1] | smeared[1:]
        row, reached = np.packbits(smeared.reshape(mask.shape)[..., k : k + c], axis=2), length
        for i, j in places:
            bits |= row[i : i + a, j : j + b]
    return np.unpackbits(bits, axis=2, count=c).view(bool)
