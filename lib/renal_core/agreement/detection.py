"""Which lesions of one label are found in another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from renal_core.measurements.anatomy import Lesion, box_within
from renal_core.volume import Volume

#: Two outlines are of the same lesion from this Dice.
MIN_DICE = 0.1


def overlapping_lesions(
    predicted: Sequence[Lesion], reference: Sequence[Lesion], grid: Volume
) -> list[tuple[int, int]]:
    """One-to-one pairs of indices. ``grid`` is a canonical crop that holds all the lesions."""
    if not predicted or not reference:
        return []
    numbers = np.zeros(grid.shape, np.uint16 if len(reference) < 65535 else np.uint32)
    for number, lesion in enumerate(reference, start=1):
        numbers[box_within(grid, lesion.piece.mask)][lesion.piece.mask.array] = number
    sizes = np.array([lesion.piece.voxels for lesion in reference])
    dices = np.zeros((len(predicted), len(reference)), np.float32)
    for row, piece in zip(dices, (lesion.piece for lesion in predicted), strict=True):
        under = numbers[box_within(grid, piece.mask)][piece.mask.array]
        row[:] = 2 * np.bincount(under, minlength=len(sizes) + 1)[1:] / (sizes + piece.voxels)
    dices[dices < MIN_DICE] = 0
    pairs = zip(*linear_sum_assignment(dices, maximize=True), strict=True)
    return [(int(i), int(j)) for i, j in pairs if dices[i, j]]
