"""Warped, restained patches of partly labelled tiles."""

from __future__ import annotations

import cv2
import numpy as np

from renal_core.labels import IGNORED, Pas
from renal_core.models.pas import FAMILIES
from renal_core.volume import Array
from renal_trainers.cases import Case
from renal_trainers.pas.cases import ON_BORDER
from renal_trainers.pas.stains import palette, restained
from renal_trainers.pas.targets import meanings
from renal_trainers.sampler import Sampler, chances_of
from renal_trainers.sampling import Patches

#: The shares of patches that are placed on a structure, and that end in glass as a core does.
_ON_STRUCTURE, _WITH_GLASS = 0.55, 0.12

#: A class of which less than this is drawn, in all tiles together, is not taught.
_LEAST_MM2 = 0.01


class PasPatches(Sampler[Case]):
    def __post_init__(self) -> None:
        drawn_mm2 = np.sum([_areas_mm2(case) for case in self.cases], axis=0)
        self._drawn = frozenset(np.flatnonzero(drawn_mm2).tolist())
        #: The classes of which the tiles hold enough to learn from.
        self.taught = {kind for kind in Pas if drawn_mm2[kind] >= _LEAST_MM2}
        self._chances = chances_of(self.cases)
        self._palettes = [palette(case.image[0]) for case in self.cases]
        self._places = [self._places_of(case) for case in self.cases]

    def __call__(self, count: int, shape: tuple[int, int, int]) -> Patches:
        chosen = self.rng.choice(len(self.cases), (count, 2), p=self._chances)
        return self.pictures(self._patch(own, other, shape[1:]) for own, other in chosen)

    def _places_of(self, case: Case) -> list[Array]:
        """Candidate centres: anywhere that was looked at, then in each class."""
        seen = case.label != IGNORED
        masks = (seen, *(seen & (case.label % ON_BORDER == kind) for kind in Pas))
        found = [case.centres(mask, self.rng) for mask in masks]
        return [places for places in found if places is not None] or [np.zeros((1, 3))]

    def _patch(self, own: int, other: int, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
        case, rng, (anywhere, *classes) = self.cases[own], self.rng, self._places[own]
        on_structure = classes and rng.random() < _ON_STRUCTURE
        centre = rng.choice(classes[rng.integers(len(classes))] if on_structure else anywhere)
        offsets = _offsets(shape, rng) * (self.stage.spacing_mm[1] / case.spacing_mm[:0:-1])
        places = (offsets + centre[:0:-1]).astype(np.float32)
        image, label = (
            cv2.remap(array[0], places[..., 0], places[..., 1], how, None, cv2.BORDER_REFLECT)
            for array, how in ((case.image, cv2.INTER_LINEAR), (case.label, cv2.INTER_NEAREST))
        )
        if rng.random() < _WITH_GLASS:
            glass = _smooth(shape, 3, rng)[..., 0] + 0.15 * _smooth(shape, 24, rng)[..., 0] > 0.5
            image[glass], label[glass] = 246, 0
        labelled = self._drawn if case.labelled is None else case.labelled
        target, known = meanings(labelled).take(label, axis=1)
        return restained(image, self._palettes[own], self._palettes[other], rng), target, known


def assessed(taught: set[Pas]) -> list[str]:
    """The names of the classes that can be drawn. A kind is only found within its family."""
    families = [(first, *kinds) for first, kinds in FAMILIES.items() if first in taught]
    return [kind.name for family in families for kind in family if kind in taught]


def _areas_mm2(case: Case) -> Array:
    values = case.label[case.label != IGNORED] % ON_BORDER
    return np.asarray(np.bincount(values, minlength=ON_BORDER) * case.spacing_mm[1:].prod())


def _offsets(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Where each pixel comes from, as (x, y): turned, mirrored, stretched, shifted and bent."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.15, 0.15, 2)) * rng.choice([-1, 1], 2)
    grid = np.dstack([*np.indices(shape, np.float32)]) + rng.uniform(1, 4) * _smooth(shape, 5, rng)
    middle = np.multiply(shape, rng.uniform(0.25, 0.75, 2))
    matrix = stretch[:, None] * turn
    return np.asarray(cv2.transform(grid, np.c_[matrix, -matrix @ middle]))


def _smooth(shape: tuple[int, int], knots: int, rng: np.random.Generator) -> Array:
    """Two planes of smooth noise."""
    noise = rng.standard_normal((knots, knots, 2), np.float32)
    return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
