"""Patches of a site's own tiles, which must not undo what the shipped weights know."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch

from renal_core.labels import Pas
from renal_core.models import network_input
from renal_core.models.pas import FAMILIES
from renal_core.torch_network import Network
from renal_core.weights import load_weights, shipped_path
from renal_trainers.cases import Case
from renal_trainers.pas.patches import PasPatches
from renal_trainers.sampling import Patches

_ANY, _SCLEROTIC = Pas.glomerulus - 1, Pas.sclerotic_glomerulus - 1

#: A new class that fills little of a batch is drowned out, unless its pixels count for more.
_RARE, _RARE_EMPHASIS = (Pas.capsule, Pas.artery), 5.0


class SitePatches(PasPatches):
    """Where a tile says nothing of glomeruli, the shipped network's answer is the target.

    Tiles in which only tubules are drawn would otherwise teach that nothing is a glomerulus.
    """

    def __post_init__(self) -> None:
        self.cases = _kinds_told_apart(self.cases)
        super().__post_init__()
        shipped = load_weights(self.model, shipped_path(self.model))
        self._teacher = Network(shipped.model.segmenter.architecture).to(self.device).eval()
        self._teacher.load_arrays(shipped.stages[self.stage.name])

    @torch.no_grad()
    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        patches = super().__call__(count, shape)
        target, known = patches.target, patches.known
        believed = self._teacher(network_input(patches.image[:, None], self.window)).sigmoid()
        for output in (_ANY, _SCLEROTIC):
            untold = known[..., output] == 0
            counts = 1.0 if output == _ANY else target[..., _ANY]
            target[..., output] = believed[:, :, output].where(untold, target[..., output])
            known[..., output] += untold * counts
        for kind in _RARE:
            known[..., kind - 1] *= 1 + (_RARE_EMPHASIS - 1) * target[..., kind - 1]
        return patches


def _kinds_told_apart(cases: Sequence[Case]) -> list[Case]:
    """A site that has drawn sclerotic glomeruli anywhere means normal by a plain glomerulus."""
    kinds = {kind for family in FAMILIES.values() for kind in family}
    told = kinds.intersection(frozenset().union(*(case.labelled or () for case in cases)))
    return [
        case if case.labelled is None else replace(case, labelled=case.labelled | told)
        for case in cases
    ]
