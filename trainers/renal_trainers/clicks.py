"""Simulated annotators, who click where a prediction is most wrong."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from renal_core.models import HINT_DECAY_MM

_MAX_CLICKS = 3


def simulated_hints(
    probability: Tensor, target: Tensor, known: Tensor, places_mm: Tensor
) -> Tensor:
    """A signed map of up to three clicks in each patch, shaped like the target.

    A click is about one region. Regions nest, widest first: a click that says "this is inside"
    also holds for the wider ones, and one that says "outside" for the narrower ones.
    """
    count, *shape, regions = target.shape
    sure = (target > 0.9) | (target < 0.1)
    # The target's small share keeps clicks coming where the prediction is already right.
    wrong = ((probability - target).abs() + 0.04 * target) * known * sure
    planes = wrong.movedim(-1, 1).flatten(1, 2)
    rows = functional.avg_pool2d(planes, (7, 1), stride=1, padding=(3, 0))
    depth = functional.avg_pool2d(rows, (1, 7), stride=1, padding=(0, 3)).unflatten(
        1, (regions, -1)
    )
    emphasis = torch.rand(count, 1, 1, 1, regions, device=target.device) + 0.3
    score = (depth.movedim(1, -1) * wrong * emphasis).reshape(count, -1, regions)
    places_mm, order = places_mm.reshape(-1, 3), torch.arange(regions, device=target.device)
    inside, outside = torch.zeros_like(score), torch.zeros_like(score)
    for click in range(_MAX_CLICKS):
        best, chosen = (score * (0.5 + torch.rand_like(score))).flatten(1).max(dim=1)
        region = (chosen % regions)[:, None]
        positive = target.reshape(count, -1).gather(1, chosen[:, None]) > 0.5
        made = ((torch.rand_like(best) * _MAX_CLICKS >= click) & (best > 0))[:, None]
        distance = (places_mm - places_mm[chosen // regions, None]).norm(dim=-1, keepdim=True)
        hint = torch.exp(-distance / HINT_DECAY_MM)
        inside = inside.maximum(hint * (made & positive & (order <= region))[:, None])
        outside = outside.maximum(hint * (made & ~positive & (order >= region))[:, None])
        score = score * (1 - hint) ** 2
    return (inside - outside).reshape(count, *shape, regions)
