"""Which kidney is the right one on MR, where kidneys are of any size and may touch each other."""

from __future__ import annotations

import numpy as np

from renal_core.labels import Mr
from renal_core.masks import Piece, pieces, points_mm
from renal_core.volume import Array, Volume, bounding_box

#: A piece smaller than this share of the largest has no say in where the midline is.
_MINOR_SHARE = 0.1

#: With this share of it across the midline, a piece may be two kidneys.
_ACROSS_SHARE = 0.02

#: A core smaller than this share of the other is a bulging cyst.
_CORE_SHARE = 0.01

#: Two kidneys with no neck between them must each be this share of the whole.
_HALF_SHARE = 0.3


def body_midline_mm(scan: Volume) -> float:
    """Halfway between the patient's flanks."""
    sparse = scan.sparse(64)
    values = np.nan_to_num(sparse.array - np.nanmin(sparse.array))
    body = points_mm(sparse.with_array(values >= values.mean() / 2))
    return float(np.percentile(body[:, 0], (2, 98)).mean())


def sided(kidneys: Volume, midline_mm: float) -> Array:
    """The ``Mr`` value of each voxel of a mask of kidneys, given the midline of the body."""
    values = np.zeros(kidneys.shape, np.uint8)
    found = pieces(kidneys)
    major = [p.points_mm[:, 0] for p in found if p.voxels >= _MINOR_SHARE * found[0].voxels]
    major.sort(key=np.mean)
    # A pair of kidneys tells the midline better than a body that the field of view may cut.
    pair = bool(major) and major[-1].mean() - major[0].mean() > 2 * (
        major[0].std() + major[-1].std()
    )
    if pair:
        midline_mm = float(np.percentile(major[0], 90) + np.percentile(major[-1], 10)) / 2
    for piece in found:
        right = piece.points_mm[:, 0] > midline_mm
        across = min(right.mean(), 1 - right.mean())
        parted = None if pair or across < _ACROSS_SHARE else _parted_at_neck(piece, midline_mm)
        if parted is not None:
            right = parted
        elif pair or across < _HALF_SHARE or not _is_wide(piece):
            right[:] = right.mean() > 0.5
        values[piece.box][piece.mask.array] = np.where(right, Mr.kidney_right, Mr.kidney_left)
    return values


def with_sides(label: Volume, scan: Volume | None) -> Volume:
    """A copy of an MR label with the sides that the model would give, whatever sides it has.

    Without its scan, the middle of the image stands in for the midline of the body.
    """
    values = label.array.copy(order="K")
    box = bounding_box(values)
    if box is not None:
        near = label.crop(box)
        kidneys = near.with_array((near.array > 0) & (near.array <= Mr.kidney_left))
        middle_mm = float(label.to_mm((np.array(label.shape) - 1) / 2)[0])
        sides = sided(kidneys, middle_mm if scan is None else body_midline_mm(scan))
        values[box][kidneys.array] = sides[kidneys.array]
    return Volume(values, label.affine, label.modality)


def _is_wide(piece: Piece) -> bool:
    """One kidney is longer than it is wide, and two side by side are not."""
    across, _, along = piece.points_mm.std(axis=0)
    return bool(across > 0.9 * along)


def _parted_at_neck(piece: Piece, midline_mm: float) -> Array | None:
    """Whether each voxel is the right kidney's, if the piece has a core on each side."""
    from scipy.ndimage import distance_transform_edt
    from skimage.segmentation import watershed

    mask = piece.mask
    depth = distance_transform_edt(np.pad(mask.array, 1), mask.spacing_mm)[1:-1, 1:-1, 1:-1]
    for share in np.arange(0.1, 0.8, 0.06):
        cores = pieces(mask.with_array(depth > share * depth.max()))[:2]
        sides = [core.points_mm[:, 0].mean() > midline_mm for core in cores]
        if len(set(sides)) == 2 and cores[1].voxels >= _CORE_SHARE * cores[0].voxels:
            seeds = np.zeros(mask.shape, np.uint8)
            for core, right in zip(cores, sides, strict=True):
                seeds[core.box][core.mask.array] = 1 + right
            return np.asarray(watershed(-depth, seeds, 3, mask=mask.array)[mask.array] == 2)
    return None
