"""A label taken apart into kidneys and lesions, each with its side, or kidneys and liver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from renal_core.labels import Ct, Mr
from renal_core.masks import Piece, dilate, pieces
from renal_core.measurements.extents import Segment, Shape, closest_pair, nearest, thinned
from renal_core.sides import KIDNEY_OFFSET_MM
from renal_core.volume import Array, Box, Volume, bounding_box, grow_box

SIDES = {"right": Ct.kidney_right, "left": Ct.kidney_left}

#: A lesion further than this from the only kidney may be what is left of the other.
_DETACHED_MM = 15.0

#: Pieces of parenchyma this far apart, with no lesion between them, are not one kidney.
_STRAY_MM = 10.0

_SURFACE_SAMPLES = 1500

#: The axes of a kidney on MR come from at most this many voxels of the box around it.
_OUTLINE_VOXELS = 250_000


@dataclass(frozen=True, eq=False)
class Lesion:
    kind: str
    """``tumor`` or ``cyst``."""
    side: str | None
    piece: Piece
    """Its box is within ``Anatomy.label``."""
    truncated: bool
    attached: bool
    """Whether it touches parenchyma."""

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
    outline: Volume
    """What the axes are taken from: the parenchyma, or a coarser sample of a very large one."""

    @cached_property
    def volume_ml(self) -> float:
        return volume_ml_of(self.parenchyma)

    @cached_property
    def body(self) -> Shape:
        """The parenchyma without its stray pieces."""
        main, *others = pieces(self.outline)
        whole = Shape(self.outline)
        if not others:
            return whole
        surface = thinned(whole.surface_mm, 4 * _SURFACE_SAMPLES)
        in_main = placed(main.mask, self.outline)[voxels_at(self.outline, surface)]
        beds = [thinned(x.shape.surface_mm, _SURFACE_SAMPLES) for x in self.lesions if x.attached]
        near = np.asfortranarray(np.concatenate([surface[in_main], [_first_voxel_mm(main)], *beds]))
        strays = [piece for piece in others if _lies_apart(piece, near)]
        kept = self.outline.array.copy()
        for piece in strays:
            kept[piece.box][piece.mask.array] = False
        return Shape(self.outline.with_array(kept)) if strays else whole

    @cached_property
    def axes(self) -> list[Segment]:
        """Length, width and thickness."""
        return self.body.principal_axes()


@dataclass(frozen=True, eq=False)
class Liver:
    mask: Volume
    """Boolean, cropped."""
    truncated: bool

    @cached_property
    def volume_ml(self) -> float:
        return volume_ml_of(self.mask)


@dataclass(frozen=True, eq=False)
class Anatomy:
    label: Volume
    """On canonical axes, cropped to what is labelled."""
    kidneys: dict[str, Kidney]
    """Only the sides that have parenchyma."""
    lesions: list[Lesion]
    """Tumours, then cysts, each largest first."""
    liver: Liver | None = None


def anatomy_of(label: Volume) -> Anatomy:
    """Take apart a label in the coding of ``ct_kidney_tumor``, unless its modality is MR."""
    if label.modality == "MR":
        return mr_anatomy_of(label)
    whole = label.canonical()
    box = bounding_box(whole.array)
    if box is None:
        return Anatomy(whole, {}, [])
    near = whole.crop(grow_box(box, 1, whole.shape))
    near = near.with_array(np.ascontiguousarray(near.array))

    at_edge = partial(_at_edge, whole)
    parenchyma = {side: mask for side, value in SIDES.items() if (mask := _only(near, value))}
    surfaces = cache(lambda: {side: _surface(mask) for side, mask in parenchyma.items()})
    lesions = []
    for kind in (Ct.tumor, Ct.cyst):
        for piece in _pieces_of(near, kind):
            touched = _side_touched(piece, near)
            side = touched or _side_nearest(piece, surfaces())
            lesions.append(Lesion(kind.name, side, piece, at_edge(piece.mask), bool(touched)))
    kidneys = {}
    for side, mask in parenchyma.items():
        own = [lesion for lesion in lesions if lesion.side == side]
        truncated = at_edge(mask) or any(lesion.truncated for lesion in own)
        kidneys[side] = Kidney(side, mask, own, truncated, mask)
    return Anatomy(near, kidneys, lesions)


def mr_anatomy_of(label: Volume) -> Anatomy:
    """Take apart a label in the coding of ``mr_kidney_liver``. A kidney includes its cysts."""
    whole = replace(label, modality="MR").canonical()
    near = whole.crop(grow_box(bounding_box(whole.array) or (slice(0, 1),) * 3, 1, whole.shape))
    kidneys = {
        side: Kidney(side, mask, [], _at_edge(whole, mask), _coarser(mask))
        for side, value in SIDES.items()
        if (mask := _only(near, value))
    }
    liver = _only(near, Mr.liver)
    return Anatomy(near, kidneys, [], Liver(liver, _at_edge(whole, liver)) if liver else None)


def volume_ml_of(mask: Volume) -> float:
    return int(np.count_nonzero(mask.array)) * mask.voxel_ml


def _at_edge(whole: Volume, mask: Volume) -> bool:
    spans = zip(box_within(whole, mask), whole.shape, strict=True)
    return any(span.start == 0 or span.stop == size for span, size in spans)


def _coarser(mask: Volume) -> Volume:
    """Every so many voxels, most sparsely where they are finest."""
    steps = np.ones(3, int)
    while mask.array.size > _OUTLINE_VOXELS * steps.prod():
        steps[((steps + 1) * mask.spacing_mm).argmin()] += 1
    sample = mask.crop(tuple(slice(step // 2, None, step) for step in steps.tolist()))
    # A few specks far apart may all be missed.
    chosen = sample if sample.array.any() else mask
    return chosen.with_array(np.ascontiguousarray(chosen.array))


def _only(label: Volume, value: Ct | Mr) -> Volume | None:
    mask = label.with_array(label.array == value.value)
    box = bounding_box(mask.array)
    return None if box is None else mask.crop(box)


def _pieces_of(label: Volume, value: Ct) -> list[Piece]:
    mask = _only(label, value)
    if mask is None:
        return []
    return [replace(piece, box=box_within(label, piece.mask)) for piece in pieces(mask)]


def box_within(whole: Volume, part: Volume) -> Box:
    """Where a crop lies in another crop of the same grid. It may reach outside."""
    start = np.rint(whole.to_indices(part.affine[:3, 3])).astype(int).tolist()
    return tuple(slice(at, at + size) for at, size in zip(start, part.shape, strict=True))


def voxels_at(grid: Volume, points_mm: Array) -> tuple[Array, ...]:
    """An index into the grid's array, for points that lie within it."""
    return tuple(np.rint(grid.to_indices(points_mm)).astype(int).T)


def placed(part: Volume, whole: Volume) -> Array:
    """A cropped mask on another crop of the same grid, which it must overlap."""
    result = np.zeros(whole.shape, bool)
    into = grow_box(box_within(whole, part), 0, whole.shape)
    result[into] = part.array[grow_box(box_within(part, whole), 0, part.shape)]
    return result


def _side_touched(lesion: Piece, label: Volume) -> str | None:
    """The kidney that a lesion touches most."""
    near = label.crop(grow_box(lesion.box, 1, label.shape))
    around = near.array[dilate(placed(lesion.mask, near))]
    contact = {side: np.count_nonzero(around == value.value) for side, value in SIDES.items()}
    return max(contact, key=contact.__getitem__) if any(contact.values()) else None


def _side_nearest(lesion: Piece, kidney_surfaces: dict[str, Array]) -> str | None:
    surface = _surface(lesion.mask)
    gaps = {side: _gap_mm(surface, points) for side, points in kidney_surfaces.items()}
    if not gaps:
        return None
    side = min(gaps, key=gaps.__getitem__)
    if len(gaps) == 1 and gaps[side] > _DETACHED_MM:
        rightwards = surface[:, 0].mean() - kidney_surfaces[side][:, 0].mean()
        if abs(rightwards) > KIDNEY_OFFSET_MM:
            return "right" if rightwards > 0 else "left"
    return side


def _lies_apart(piece: Piece, others_mm: Array) -> bool:
    """One voxel settles it for most pieces, of which a rind around a tumour has hundreds."""
    start = _first_voxel_mm(piece)
    if np.linalg.norm(nearest(others_mm, start) - start) <= _STRAY_MM:
        return False
    return _gap_mm(_surface(piece.mask), others_mm) > _STRAY_MM


def _first_voxel_mm(piece: Piece) -> Array:
    return piece.mask.to_mm(np.array(np.unravel_index(piece.mask.array.argmax(), piece.mask.shape)))


def _surface(mask: Volume) -> Array:
    return thinned(Shape(mask).surface_mm, _SURFACE_SAMPLES)


def _gap_mm(a: Array, b: Array) -> float:
    return closest_pair(a, b).length_mm
