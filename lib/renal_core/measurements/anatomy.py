"""A CT label taken apart into kidneys and lesions, each with its side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from renal_core.labels import Ct
from renal_core.masks import Piece, dilate, pieces, points_mm, shell
from renal_core.measurements.extents import Segment, Shape
from renal_core.sides import KIDNEY_OFFSET_MM
from renal_core.volume import Array, Volume, bounding_box, grow_box

SIDES = {"right": Ct.kidney_right, "left": Ct.kidney_left}

#: A lesion further than this from the only kidney may be what is left of the other.
_DETACHED_MM = 15.0

#: Pieces of parenchyma this far apart, with no lesion between them, are not one kidney.
_STRAY_MM = 10.0

_SURFACE_SAMPLES = 1500


@dataclass(frozen=True, eq=False)
class Lesion:
    kind: str
    """``tumor`` or ``cyst``."""
    side: str | None
    piece: Piece
    """Its box is within ``Anatomy.label``."""
    truncated: bool

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.piece.mask)

    @cached_property
    def diameter(self) -> Segment:
        candidates = self.shape.longest_diameter(), self.axial_diameter
        return max(candidates, key=lambda segment: segment.length_mm)

    @cached_property
    def axial_diameter(self) -> Segment:
        return self.shape.longest_axial_diameter()


@dataclass(frozen=True, eq=False)
class Kidney:
    side: str
    parenchyma: Volume
    """Boolean, cropped."""
    lesions: list[Lesion]
    truncated: bool

    @cached_property
    def volume_ml(self) -> float:
        return int(np.count_nonzero(self.parenchyma.array)) * self.parenchyma.voxel_ml

    @cached_property
    def axes(self) -> list[Segment]:
        """Length, width and thickness, leaving out stray pieces of parenchyma."""
        main, *others = pieces(self.parenchyma)
        whole = self.parenchyma.array.copy()
        if others:
            near = np.concatenate(
                [_surface(p.mask) for p in (main, *(x.piece for x in self.lesions))]
            )
            for piece in others:
                if _gap_mm(_surface(piece.mask), near) > _STRAY_MM:
                    whole[piece.box][piece.mask.array] = False
        return Shape(self.parenchyma.with_array(whole)).principal_axes()


@dataclass(frozen=True, eq=False)
class Anatomy:
    label: Volume
    """On canonical axes, cropped to what is labelled."""
    kidneys: dict[str, Kidney]
    """Only the sides that have parenchyma."""
    lesions: list[Lesion]
    """Tumours, then cysts, each largest first."""


def anatomy_of(label: Volume) -> Anatomy:
    """Take apart a label in the coding of ``ct_kidney_tumor``."""
    whole = label.canonical()
    box = bounding_box(whole.array)
    if box is None:
        return Anatomy(whole, {}, [])
    near = whole.crop(grow_box(box, 1, whole.shape))
    near = near.with_array(np.ascontiguousarray(near.array))

    def at_edge(mask: Volume) -> bool:
        start = np.rint(whole.to_indices(mask.affine[:3, 3]))
        return bool((start == 0).any() or (start + mask.shape == whole.shape).any())

    parenchyma = {side: mask for side, value in SIDES.items() if (mask := _only(near, value))}
    lesions = [
        Lesion(kind.name, _side_of(piece, near, parenchyma), piece, at_edge(piece.mask))
        for kind in (Ct.tumor, Ct.cyst)
        for piece in pieces(near.with_array(near.array == kind.value))
    ]
    kidneys = {}
    for side, mask in parenchyma.items():
        own = [lesion for lesion in lesions if lesion.side == side]
        truncated = at_edge(mask) or any(lesion.truncated for lesion in own)
        kidneys[side] = Kidney(side, mask, own, truncated)
    return Anatomy(near, kidneys, lesions)


def _only(label: Volume, value: Ct) -> Volume | None:
    mask = label.with_array(label.array == value.value)
    box = bounding_box(mask.array)
    return None if box is None else mask.crop(box)


def _side_of(lesion: Piece, label: Volume, parenchyma: dict[str, Volume]) -> str | None:
    """The kidney that a lesion touches most, or else the nearest."""
    wider = grow_box(lesion.box, 1, label.shape)
    own = np.pad(
        lesion.mask.array,
        [(p.start - w.start, w.stop - p.stop) for p, w in zip(lesion.box, wider, strict=True)],
    )
    around = label.array[wider][dilate(own) & ~own]
    contact = {side: np.count_nonzero(around == value) for side, value in SIDES.items()}
    if any(contact.values()):
        return max(contact, key=contact.__getitem__)
    surface = _surface(lesion.mask)
    gaps = {side: _gap_mm(surface, _surface(mask)) for side, mask in parenchyma.items()}
    if not gaps:
        return None
    side = min(gaps, key=gaps.__getitem__)
    if len(gaps) == 1 and gaps[side] > _DETACHED_MM:
        rightwards = surface[:, 0].mean() - _surface(parenchyma[side])[:, 0].mean()
        if abs(rightwards) > KIDNEY_OFFSET_MM:
            return "right" if rightwards > 0 else "left"
    return side


def _surface(mask: Volume) -> Array:
    points = points_mm(mask.with_array(shell(mask.array)))
    return points[:: len(points) // _SURFACE_SAMPLES + 1]


def _gap_mm(a: Array, b: Array) -> float:
    squared = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return float(np.sqrt(max(squared.min(), 0)))
