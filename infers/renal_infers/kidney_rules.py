"""From probabilities of kidney, lesion and tumour to a CT label, one whole piece at a time."""

from __future__ import annotations

import numpy as np

from renal_core.labels import Ct
from renal_core.masks import Piece, dilate, pieces
from renal_core.models import CT_KIDNEY_TUMOR
from renal_core.resample import Lattice, resample
from renal_core.volume import Array, Box, Volume, grow_box

_FOUND_ABOVE = 0.4
_SURE_PARENCHYMA = 0.7
_MIN_FOUND_ML = 0.2
_MAX_FINDINGS = 4
_THIRD_SHARE = 0.25
_LONE_TUMOR_ML = 30.0

#: The smallest thing that counts as a kidney, unless the scan cuts it off.
_MIN_KIDNEY_ML = 3.0
_MIN_CUT_KIDNEY_ML = 0.3

#: A kidney needs this mean probability, and this share of it within the finder's mask.
_SURE_KIDNEY = 0.8
_AGREED_SHARE = 0.3

_MIN_LESION_ML = 0.05
_MIN_TUMOR_ML = 0.3

#: The mean probability that a lesion needs over its voxels.
_SURE_LESION = 0.7

#: In a lesion that is part tumour and part cyst, the minority stays if it is this sure.
_SURE_MINORITY = 0.9

#: From fat to tissue, and the probability that a voxel of each needs to be kidney.
_EDGE_HU, _EDGE_NEEDS = (-60.0, -25.0), (0.62, 0.47)

#: A voxel this much brighter than the network's coarser image gains this much probability.
_DETAIL_HU, _DETAIL_AT_MOST = 60.0, 0.08


def findings(probability: Array, grid: Volume) -> list[Piece]:
    """The finder's pieces that hold parenchyma. A stomach can pass for a tumour, but has none."""
    organ, lesion = probability
    sure = organ - lesion > _SURE_PARENCHYMA
    found = [
        (np.count_nonzero(sure[piece.box][piece.mask.array]) * grid.voxel_ml, piece)
        for piece in pieces(grid.with_array(organ > _FOUND_ABOVE))
    ]
    found.sort(key=lambda item: -item[0])
    kidneys = [item for item in found[:_MAX_FINDINGS] if item[0] >= _MIN_FOUND_ML]
    if len(kidneys) != 1:
        # Patients have two kidneys, so anything further must be a fair match for the second.
        return [piece for sure_ml, piece in kidneys if sure_ml >= _THIRD_SHARE * kidneys[1][0]]
    # A large tumour level with the only kidney may be all that shows of the other.
    levels = found[0][1].box[0]
    others = [
        piece
        for _, piece in found[1:]
        if piece.volume_ml >= _LONE_TUMOR_ML
        and max(piece.box[0].start, levels.start) < min(piece.box[0].stop, levels.stop)
        and organ[piece.box][piece.mask.array].mean() > _SURE_PARENCHYMA
    ]
    return [found[0][1], *others[:1]]


def decide(probability: Array, grid: Volume, found: Array, at_edge: tuple[bool, bool]) -> Array:
    """Edit the probabilities so that each piece is kept, dropped or named as a whole.

    ``found`` is the finder's mask, and ``at_edge`` says whether the first and the last slice are
    the scan's own.
    """
    decided = probability.copy()
    for piece in pieces(grid.with_array(decided[0] > 0.5)):
        levels, own = piece.box[0], piece.mask.array
        cut = (at_edge[0] and levels.start == 0) or (at_edge[1] and levels.stop == grid.shape[0])
        if (
            piece.volume_ml < (_MIN_CUT_KIDNEY_ML if cut else _MIN_KIDNEY_ML)
            or found[piece.box][own].mean() < _AGREED_SHARE
            or decided[0][piece.box][own].mean() < _SURE_KIDNEY
        ):
            decided[0][piece.box][own] = 0
    decided[0] *= dilate(decided[0] > 0.5)  # A faint rim is kept only around what was.
    decide_lesions(decided, grid)
    return decided


def decide_lesions(decided: Array, grid: Volume) -> None:
    """Make each lesion a tumour, a cyst or nothing, in place."""
    kidney, lesion, tumor = decided
    np.maximum(lesion, tumor, out=lesion)
    share = tumor / lesion.clip(1e-6)
    tumor[:] = 0
    for piece in pieces(grid.with_array((lesion > 0.5) & (kidney > 0.5))):
        own = piece.mask.array
        sureness, tumor_share = lesion[piece.box][own], share[piece.box][own]
        is_tumor = np.average(tumor_share, weights=sureness) > 0.5
        least_ml = _MIN_TUMOR_ML if is_tumor else _MIN_LESION_ML
        if piece.volume_ml < least_ml or sureness.mean() < _SURE_LESION:
            lesion[piece.box][own] = 0
            continue
        _fill(tumor, piece.box, piece, is_tumor)
        against = 1 - share[piece.box] if is_tumor else share[piece.box]
        for part in pieces(piece.mask.with_array(own & (against > 0.5))):
            if against[part.box][part.mask.array].mean() >= _SURE_MINORITY:
                tumor[piece.box][part.box][part.mask.array] = not is_tumor


def _fill(array: Array, box: Box, piece: Piece, value: float) -> None:
    """Set a piece and the voxels around it, which interpolation reaches."""
    wider = grow_box(box, 1, array.shape)
    mask = np.zeros(array[wider].shape, bool)
    inner = tuple(
        slice(p.start - w.start, p.stop - w.start) for p, w in zip(box, wider, strict=True)
    )
    mask[inner] = piece.mask.array
    array[wider][dilate(mask)] = value


def _outlined(share: Array, hu: Array, seen_hu: Array) -> Array:
    """Where the network is unsure, each voxel's own value settles it, as it does for readers."""
    inside = share > _EDGE_NEEDS[0] + _DETAIL_AT_MOST
    unsure = np.nonzero((share > _EDGE_NEEDS[1] - _DETAIL_AT_MOST) & ~inside)
    own = hu[unsure].clip(*CT_KIDNEY_TUMOR.window)
    detail = ((own - seen_hu[unsure]) / _DETAIL_HU).clip(-1, 1) * _DETAIL_AT_MOST
    inside[unsure] = share[unsure] + detail > np.interp(own, _EDGE_HU, _EDGE_NEEDS)
    return inside


def paint(decided: Array, image: Array, lattice: Lattice, view: Volume, box: Box) -> Array:
    """The label of the scan's voxels within a box. Every kidney is still the right one.

    ``image`` is what the network saw of the scan's canonical view, on the lattice.
    """
    back = lattice.inverse(box)
    kidney = _outlined(resample(decided[0], back), view.array[box], resample(image, back))
    label = kidney.view(np.uint8)
    if decided[1].max() > 0.5:
        lesion = (resample(decided[1], back) > 0.5) & (label > 0)
        label[lesion] = np.where(resample(decided[2], back)[lesion] > 0.5, Ct.tumor, Ct.cyst)
    return label
