"""What each pixel of a partly labelled tile says about each output."""

from __future__ import annotations

from collections.abc import Set
from functools import cache

import numpy as np

from renal_core.labels import Pas
from renal_core.models.pas import BORDER, FAMILIES
from renal_core.volume import Array
from renal_trainers.pas.cases import ON_BORDER

#: Glomeruli are few and large, and their count matters most.
_GLOMERULUS_EMPHASIS = 3.0


@cache
def meanings(labelled: frozenset[int]) -> Array:
    """For each value of a case's label: the target of each output, and how much it counts."""
    table = np.zeros((2, 256, BORDER + 1), np.float32)
    for value in (0, *Pas):
        table[:, [value, value + ON_BORDER], :BORDER] = _classes(value, labelled)[:, None]
        table[:, value + ON_BORDER, BORDER] = 1
        # Where nothing is drawn there may be the border of a tubule that nobody drew.
        table[1, value, BORDER] = value != 0 or Pas.tubule in labelled
    table[1, :, Pas.glomerulus - 1] *= _GLOMERULUS_EMPHASIS
    return table


def _classes(value: int, labelled: Set[int]) -> Array:
    target, known = both = np.zeros((2, BORDER))
    for ordinary, kinds in FAMILIES.items():
        inside = value in (ordinary, *kinds)
        target[ordinary - 1] = inside
        known[ordinary - 1] = value != 0 or ordinary in labelled
        for kind in kinds:
            # Someone who did not tell the kinds apart drew them all as the ordinary one.
            target[kind - 1] = value == kind
            known[kind - 1] = inside and (kind in labelled or value != ordinary)
    return both
