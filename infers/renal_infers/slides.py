"""Segmenting a whole slide block by block, in memory that does not grow with it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely

from renal_core.formats.slide import Slide
from renal_core.labels import Pas
from renal_core.models.pas import BORDER, FAMILIES
from renal_core.outlines import outline_of
from renal_core.pictures import Region
from renal_core.structures import Structure
from renal_core.volume import Array
from renal_infers.slide_pieces import GROWTH, Piece, Pieces, parts
from renal_infers.slide_windows import BLOCK, Windows, box
from renal_infers.tissue import Tissue, find_tissue

if TYPE_CHECKING:
    from renal_infers.tiles import TileSegmenter

__all__ = ["BLOCK", "DOUBT_CELL", "Block", "Sweep", "segment_slide"]

#: The side in µm of the cells of ``Block.doubt``.
DOUBT_CELL = 32

#: How far around a block to look, in turn, until the structures that reach into it are whole.
_HALOS_UM = (128, 384, 2176)

#: A longer structure, such as a capsule, is given in parts: one for each block.
_LONGEST_UM = 2048

#: The least area in µm² of a structure, and the least mean probability.
_SMALL = (120, 0.5)
_GLOMERULAR = (2000, 0.75)
_LEAST = dict.fromkeys((Pas.glomerulus, *FAMILIES[Pas.glomerulus]), _GLOMERULAR)

#: A structure that the edge cuts needs only this share of that area.
_CUT_SHARE = 0.25

#: An outline may stray this far from the edges of its pixels.
_THINNING_UM = 0.9


@dataclass(frozen=True, eq=False)
class Block:
    """A square of the result at 1 µm a pixel, smaller at the slide's edge."""

    left: int
    top: int
    label: Array
    """A line of 0 parts structures that touch."""
    tissue: Array
    doubt: Array
    """The mean entropy, from 0 to 1, of each cell; glass counts as 0."""
    uncertainty: float
    """The mean entropy of the tissue."""
    structures: list[Structure]
    """Those that begin in this block, whole. Each is given once."""


def segment_slide(
    segmenter: TileSegmenter,
    slide: Slide,
    *,
    region: Region | None = None,
    tissue: Array | None = None,
) -> Iterator[Block]:
    """The blocks that hold tissue, row by row.

    The tissue mask spans the slide at any resolution, and is found if it is not given.
    """
    mask = find_tissue(slide) if tissue is None else tissue
    return Sweep(segmenter, slide, Tissue(slide, mask, region)).blocks()


class Sweep:
    """One pass over a slide. Places are (x, y), in µm unless they are on the network's grid."""

    def __init__(self, segmenter: TileSegmenter, slide: Slide, tissue: Tissue) -> None:
        self._slide, self._tissue = slide, tissue
        outputs = [*sorted(kind - 1 for kind in segmenter.assessed), BORDER]
        self.windows = Windows(segmenter, slide, tissue, outputs)

    def blocks(self) -> Iterator[Block]:
        (left, top), (right, bottom) = self._tissue.start // BLOCK * BLOCK, self._tissue.stop
        for y, x in product(range(top, bottom, BLOCK), range(left, right, BLOCK)):
            if self._tissue.any_in(np.array([x, y]), BLOCK):
                yield self._block(np.array([x, y]))

    def _block(self, corner: Array) -> Block:
        size = np.minimum(self._slide.grid_size() - corner, BLOCK)
        tissue, label = self._tissue.at(corner, size), np.zeros(size[::-1], np.uint8)
        # With one pixel all round, so that enlarging it leaves no seam.
        first, side = corner // BLOCK * self.windows.block - 1, np.full(2, self.windows.block + 2)
        probability = self.windows.probabilities(first, side)
        if Pas.interstitium - 1 in probability:
            stroma = probability[Pas.interstitium - 1]
            whole = Piece(Pas.interstitium, 1, 0, first, first, stroma, np.ones_like(stroma))
            label[tissue & whole.drawn(corner, corner + size, self.windows.um_per_px)] = whole.kind
        structures = [s for piece in self._pieces(corner) for s in self._draw(piece, label, corner)]
        inside = self._tissue.at(first + 1, side - 2, self.windows.um_per_px)
        entropy = _entropy(probability)[1:-1, 1:-1] * inside
        cells = cv2.resize(entropy, (BLOCK // DOUBT_CELL,) * 2, interpolation=cv2.INTER_AREA)
        doubt = cells[box(0 * size, -(-size // DOUBT_CELL))]
        uncertainty = float(entropy.sum() / max(inside.sum(), 1))
        return Block(int(corner[0]), int(corner[1]), label, tissue, doubt, uncertainty, structures)

    def _pieces(self, corner: Array) -> Iterator[Piece]:
        """Those that reach into a block."""
        side, um_per_px = self.windows.block, self.windows.um_per_px
        own = corner // BLOCK * side
        for halo_um in _HALOS_UM:
            halo = round(halo_um / um_per_px)
            first, size = own - halo, np.full(2, side + 2 * halo)
            tissue = self._tissue.at(first, size, um_per_px)
            pieces = Pieces(self.windows.probabilities(first, size), tissue, first)
            near = ((pieces.starts < own + side) & (pieces.stops > own)).all(axis=1)
            room = np.minimum(pieces.starts - first, first + size - pieces.stops)
            if (room[near] > 2 * GROWTH).all():
                break
        return (pieces[index] for index in np.flatnonzero(near).tolist())

    def _draw(self, piece: Piece, label: Array, corner: Array) -> list[Structure]:
        """Paint a piece into a block's label, and outline it if it is this block's to give."""
        least_area, least_confidence = _LEAST.get(piece.kind, _SMALL)
        um_per_px, end = self.windows.um_per_px, corner + label.shape[::-1]
        ends = np.array([piece.corner, piece.corner + piece.territory.shape[::-1]]) * um_per_px
        overlong = bool((ends[1] - ends[0]).max() > _LONGEST_UM)
        start, stop = np.rint(ends).astype(int).clip(self._tissue.start, self._tissue.stop)
        if overlong:
            start, stop = start.clip(corner, end), stop.clip(corner, end)
        if piece.confidence < least_confidence or (stop <= start).any():
            return []
        mask = piece.drawn(start, stop, um_per_px) & self._tissue.at(start, stop - start)
        cut = overlong or self._is_cut(mask, start, stop)
        kept = parts(mask, least_area * (_CUT_SHARE if cut else 1))[: None if overlong else 1]
        low = np.maximum(start, corner)
        high = np.minimum(stop, end).clip(low)
        for part in kept:
            label[box(low - corner, high - corner)][part[box(low - start, high - start)]] = (
                piece.kind
            )
        if not overlong and (piece.anchor // self.windows.block != corner // BLOCK).any():
            return []
        return [Structure(piece.kind, self._placed(p, start), piece.doubt, cut) for p in kept]

    def _is_cut(self, mask: Array, start: Array, stop: Array) -> bool:
        at_edge = [*(start == self._tissue.start), *(stop == self._tissue.stop)]
        sides = mask[:, 0], mask[0], mask[:, -1], mask[-1]
        return any(edge and side.any() for edge, side in zip(at_edge, sides, strict=True))

    def _placed(self, mask: Array, start: Array) -> shapely.Polygon:
        outline = outline_of(mask, *start.tolist()).simplify(_THINNING_UM)
        return shapely.transform(outline, lambda points: points / self._slide.um_per_px)


def _entropy(probability: Mapping[int, Array]) -> Array:
    """In bits, of the least sure output. A kind is only in doubt where its family is."""
    clipped = {output: p.clip(1e-6, 1 - 1e-6) for output, p in probability.items()}
    bits = {
        o: -p * np.log2(p) - (1 - p) * np.log2(1 - p) for o, p in clipped.items() if o != BORDER
    }
    for family, kinds in FAMILIES.items():
        for output in {kind - 1 for kind in kinds} & bits.keys():
            bits[output] *= probability[family - 1]
    return np.asarray(np.max(list(bits.values()), axis=0))
