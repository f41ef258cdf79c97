"""From probabilities to separate structures, each drawn at 1 µm a pixel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import cc3d
import cv2
import numpy as np

from renal_core.labels import Pas
from renal_core.models.pas import BORDER, FAMILIES
from renal_core.volume import Array

#: The network's pixels by which a core grows back over its border.
GROWTH = 5

#: A core of fewer pixels is a flaw in a border.
_LEAST_CORE = 6

#: Where two structures meet, each stops at this share of the way, which leaves a line of 1 µm.
_OWN_SHARE = 0.7

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True, eq=False)
class Piece:
    """One structure on the network's grid. Places are (x, y) from the slide's corner."""

    kind: Pas
    confidence: float
    """The mean probability of its family."""
    doubt: float
    anchor: Array
    """Its first pixel."""
    corner: Array
    """Of the two arrays."""
    probability: Array
    territory: Array
    """What is nearer to it than to a neighbour."""

    def drawn(self, start: Array, stop: Array, um_per_px: float) -> Array:
        """Its mask between two places in µm."""
        matrix = np.c_[np.eye(2) / um_per_px, (start + 0.5) / um_per_px - 0.5 - self.corner]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        probability, own = (
            cv2.warpAffine(plane, matrix, (stop - start).tolist(), flags=flags)
            for plane in (self.probability, self.territory.astype(np.float32))
        )
        return np.asarray((probability > 0.5) & (own > _OWN_SHARE))


class Pieces:
    """The structures in a box. The border output parts those that touch."""

    def __init__(self, probability: Mapping[int, Array], tissue: Array, corner: Array) -> None:
        self._probability, self._corner = probability, corner
        self._numbers = np.zeros(tissue.shape, np.float32)
        self._families: list[Pas] = []
        families = [family for family in FAMILIES if family - 1 in probability]
        best = np.max([probability[family - 1] for family in families], axis=0)
        free = tissue & (best > 0.5)
        for family in (family for family in families if family != Pas.interstitium):
            inside = free & (probability[family - 1] == best)
            if inside.any():
                self._add(family, inside)
                free &= ~inside
        grown = cv2.dilate(self._numbers, np.ones((3, 3), np.uint8))
        self._territories = np.where(self._numbers > 0, self._numbers, grown).astype(np.uint32)
        boxes = cc3d.statistics(self._territories, no_slice_conversion=True)["bounding_boxes"]
        boxes = np.asarray(boxes, int)[1:]
        #: For each piece, the (x, y) of its territory's first pixel and of that past its last.
        self.starts, self.stops = corner + boxes[:, [2, 0]], corner + boxes[:, [3, 1]] + 1

    def _add(self, family: Pas, inside: Array) -> None:
        cores = inside & (self._probability[BORDER] < 0.5)
        _, numbers, sizes, _ = cv2.connectedComponentsWithStats(
            cores.view(np.uint8), None, None, None, 4
        )
        kept = sizes[:, cv2.CC_STAT_AREA] >= _LEAST_CORE
        kept[0] = False
        grown = ((len(self._families) + kept.cumsum()) * kept).astype(np.float32)
        grown = grown[np.asarray(numbers, np.int32)]
        for _ in range(GROWTH):
            np.copyto(grown, cv2.dilate(grown, _CROSS), where=inside & (grown == 0))
        self._numbers += grown
        self._families += [family] * int(kept.sum())

    def __getitem__(self, index: int) -> Piece:
        start, stop = self.starts[index] - self._corner, self.stops[index] - self._corner
        box = slice(start[1], stop[1]), slice(start[0], stop[0])
        numbers, family = self._numbers[box], self._families[index]
        own = numbers == index + 1
        holes = _filled(own) & ~own
        holes &= not numbers[holes].any()
        confidence = float(self._probability[family - 1][box][own].mean())
        kind, sureness = self._kind(family, box, own)
        return Piece(
            kind,
            confidence,
            doubt=1 - confidence * sureness,
            anchor=self.starts[index] + np.unravel_index(own.argmax(), own.shape)[::-1],
            corner=self.starts[index],
            probability=np.maximum(self._probability[family - 1][box], holes),
            territory=(self._territories[box] == index + 1) | holes,
        )

    def _kind(self, family: Pas, box: tuple[slice, slice], own: Array) -> tuple[Pas, float]:
        """A structure is of one kind throughout."""
        votes = {
            kind: float(self._probability[kind - 1][box][own].mean())
            for kind in FAMILIES[family]
            if kind - 1 in self._probability
        }
        votes[family] = 1 - max(votes.values(), default=0)
        return max(votes.items(), key=lambda vote: vote[1])


def _filled(mask: Array) -> Array:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(mask.astype(np.uint8), contours, -1, [1], cv2.FILLED) > 0)


def parts(mask: Array, least: float) -> list[Array]:
    """The connected parts of a mask that have so many pixels, largest first."""
    _, numbers, sizes, _ = cv2.connectedComponentsWithStats(
        mask.view(np.uint8), None, None, None, 4
    )
    areas = sizes[1:, cv2.CC_STAT_AREA]
    return [numbers == index + 1 for index in np.argsort(-areas) if areas[index] >= least]
