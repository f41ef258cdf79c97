"""Which kidney is the right one. Everything here works in patient coordinates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from renal_core.errors import LabelError
from renal_core.labels import Ct
from renal_core.masks import Piece, dilate, pieces, points_mm
from renal_core.volume import Array, Volume, bounding_box

#: Two bodies whose centres are this far apart across the patient lie on different sides.
_PAIR_APART_MM = 80.0

#: Parenchyma with a larger standard deviation across the patient is more than one kidney.
_FUSED_SPREAD_MM = 33.0

#: A body smaller than this share of the largest has no say in where the midline is.
_MINOR_SHARE = 0.03
_MINOR_BESIDE_FUSED_SHARE = 0.15

#: How far a kidney's centre usually is from the midline.
KIDNEY_OFFSET_MM = 70.0

#: A single kidney this far from the middle of the image leaves room for the other.
_WELL_ASIDE_MM = 40.0

#: A logistic fit to 164 kidneys of KiTS23, of which it places all but two or leaves them open.
_SHAPE_WEIGHTS = (3.8, 1.4, 0.86)
_CLEAR_LOG_ODDS = 1.5

_PLAINLY_KIDNEY_ML = 10.0
_BONE_HU = 180.0
_SPINE_REACH_MM = 60.0
_MIN_SPINE_MM2 = 200.0


def assign_sides(label: Volume, *, scan: Volume | None = None) -> None:
    """Give each kidney of a CT label its side, in place, whatever side it has now.

    Two kidneys part at the middle between them, and a horseshoe at its own middle. A single
    kidney is placed by the spine if there is a scan, and otherwise by its place and shape.
    """
    label = label.canonical()
    box = bounding_box(label.array)
    if box is None:
        return
    near = label.crop(box)
    bodies = [
        (body, parenchyma)
        for body in pieces(near.with_array(near.array > 0))
        if (parenchyma := body.mask.array & (near.array[body.box] <= Ct.kidney_left)).any()
    ]
    if not bodies:
        return
    across = [points_mm(body.mask.with_array(mask))[:, 0] for body, mask in bodies]
    midline = _between_kidneys(across)
    if midline is None and scan is not None:
        midline = spine_x_mm(scan, label)
    if midline is None:
        midline = _beside_one_kidney(*bodies[0], label, must_tell=scan is None)
    for (body, mask), x in zip(bodies, across, strict=True):
        if not _straddles(x, midline):
            near.array[body.box][mask] = _side(x.mean(), midline)
            continue
        for part in pieces(body.mask.with_array(mask)):
            x = part.points_mm[:, 0]
            at = x if _straddles(x, midline) else x.mean()
            near.array[body.box][part.box][part.mask.array] = _side(at, midline)


def looks_unsided(label: Volume) -> bool:
    """Whether value 1 is plainly both kidneys, or value 2 a lesion on it, as in KiTS."""
    box = bounding_box(label.array)
    if box is None:
        return False
    near = label.crop(box).thinned(3.0)
    first, second = (near.with_array(near.array == value) for value in (1, 2))
    large = [p.points_mm[:, 0] for p in pieces(first) if p.volume_ml > _PLAINLY_KIDNEY_ML]
    if not large:
        return False
    if np.ptp([x.mean() for x in large]) >= _PAIR_APART_MM:
        return True
    if not (dilate(first.array) & second.array).any():
        return False
    one, two = points_mm(first)[:, 0], points_mm(second)[:, 0]
    # The halves of a horseshoe part at its middle, so its right half never reaches past its left.
    fused = large[0].std() >= _FUSED_SPREAD_MM and one.min() < two.mean()
    return bool(fused or one.mean() - two.mean() < _WELL_ASIDE_MM)


def spine_x_mm(scan: Volume, label: Volume) -> float | None:
    """Where the bone beside the kidneys is most nearly its own mirror image."""
    scan, label = scan.canonical(), label.canonical()
    levels = (bounding_box(label.array) or (slice(None),))[0]
    box, coarse_mm = (levels, slice(None), slice(None)), np.array([6.0, 2.0, 1.5])
    kidneys = scan.with_array(label.array).crop(box).thinned(coarse_mm).array > 0
    scan = scan.crop(box).thinned(coarse_mm)
    bone = (scan.array > _BONE_HU) & ~dilate(dilate(kidneys))
    if not kidneys.any():
        return None
    centre = np.argwhere(kidneys).mean(axis=0)
    row_mm, column_mm = scan.spacing_mm[1:]
    bone[:, np.abs(np.arange(scan.shape[1]) - centre[1]) * row_mm > _SPINE_REACH_MM] = False
    # A row convolved with itself peaks at twice its centre of symmetry.
    spectrum = np.fft.rfft(bone, 2 * scan.shape[2])
    mirrored = np.fft.irfft((spectrum**2).sum(axis=(0, 1)))
    if mirrored.max() * row_mm * column_mm / len(bone) < _MIN_SPINE_MM2:
        return None
    return float(scan.to_mm(np.array([*centre[:2], mirrored.argmax() / 2]))[0])


def faces_right(body: Volume, parenchyma: Array) -> float:
    """The log-odds, from its shape, that a kidney faces the patient's right, as a left one does.

    The hollow of the hilum, the upper pole and the curve of both poles all point to the spine.
    """
    filled = np.zeros(body.shape, bool)
    for axis in range(3):
        before = np.logical_or.accumulate(body.array, axis)
        filled |= before & np.flip(np.logical_or.accumulate(np.flip(body.array, axis), axis), axis)
    hollow_mm = points_mm(body.with_array(filled))[:, 0].mean() - points_mm(body)[:, 0].mean()
    points = points_mm(body.with_array(parenchyma))
    points -= points.mean(axis=0)
    covariance = np.cov(points.T, bias=True) + 1e-6 * np.eye(3)
    lean = covariance[0, 2] / np.sqrt(covariance[0, 0] * covariance[2, 2])
    variances, directions = np.linalg.eigh(covariance)
    curve_mm = np.mean(((points @ directions[:, 2]) ** 2 / variances[2] - 1) * points[:, 0])
    return float(np.dot(_SHAPE_WEIGHTS, (hollow_mm, lean, curve_mm)))


def _side(x_mm: Array | float, midline_mm: float) -> Array:
    return np.where(x_mm > midline_mm, Ct.kidney_right.value, Ct.kidney_left.value)


def _between_kidneys(across: Sequence[Array]) -> float | None:
    largest = max(across, key=len)
    wide = largest.std() >= _FUSED_SPREAD_MM
    least = (_MINOR_BESIDE_FUSED_SHARE if wide else _MINOR_SHARE) * len(largest)
    centres = [x.mean() for x in across if len(x) >= least]
    if max(centres) - min(centres) >= _PAIR_APART_MM:
        return float(max(centres) + min(centres)) / 2
    return float(largest.min() + largest.max()) / 2 if wide else None


def _straddles(x_mm: Array, midline_mm: float) -> bool:
    """Whether this is two kidneys, and not one that a large tumour has stretched."""
    on_the_right = np.mean(x_mm > midline_mm)
    return bool(x_mm.std() >= _FUSED_SPREAD_MM and min(on_the_right, 1 - on_the_right) > 0.2)


def _beside_one_kidney(body: Piece, parenchyma: Array, label: Volume, *, must_tell: bool) -> float:
    centre = float(points_mm(body.mask.with_array(parenchyma))[:, 0].mean())
    middle = float(label.to_mm((np.array(label.shape) - 1) / 2)[0])
    aside_mm = abs(centre - middle)
    if aside_mm >= _WELL_ASIDE_MM:
        return middle
    odds = faces_right(body.mask, parenchyma)
    if abs(odds) < _CLEAR_LOG_ODDS and aside_mm >= _WELL_ASIDE_MM / 2:
        return middle
    if abs(odds) < _CLEAR_LOG_ODDS and must_tell:
        raise LabelError(
            "cannot tell which side the only kidney is on: it lies in the middle of the image and "
            "its shape does not say; give the scan too, or a label with sides"
        )
    return centre + float(np.copysign(KIDNEY_OFFSET_MM, odds))
