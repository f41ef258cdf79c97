"""The training loss, for partly labelled, nested regions."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

_SMOOTH_VOXELS = 5.0


def region_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy plus Dice; all arguments are (batch, depth, height, width, regions).

    Dice over the whole batch punishes false alarms in empty patches. Dice within each patch makes
    a small lesion count as much as a large one.
    """
    entropy = functional.binary_cross_entropy_with_logits(logits, target, known)
    probability, voxels = logits.sigmoid(), (1, 2, 3)
    overlap = 2 * (probability * target * known).sum(voxels)
    # Squares keep the optimum at the target where an edge voxel is partly inside.
    truth = (target.square() * known).sum(voxels)
    total = (probability.square() * known).sum(voxels) + truth
    pooled = 1 - (overlap.sum(0) + _SMOOTH_VOXELS) / (total.sum(0) + _SMOOTH_VOXELS)
    present = truth > 10 * _SMOOTH_VOXELS
    single = ((1 - overlap / (total + 1e-3)) * present).sum(0) / present.sum(0).clamp(min=1)
    return 4 * entropy + (pooled.mean() + single.mean()) / 2
