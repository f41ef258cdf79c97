"""Whether the value 3 of a label is a tumour, as on CT, or the liver, as on MR."""

from __future__ import annotations

import numpy as np

from renal_core.labels import Ct, Mr
from renal_core.masks import Piece, dilate, pieces, points_mm, shell
from renal_core.volume import Volume, bounding_box

_SAMPLE_MM = 3.5

#: No whole liver is smaller than the first, and none that a scan of the kidneys cuts off than the
#: second. Above the third, a mass apart from both kidneys is no tumour of theirs.
_LEAST_LIVER_ML, _LEAST_PART_ML, _PLAIN_LIVER_ML = 400.0, 100.0, 600.0

#: Smaller kidneys are an animal's, to which volumes are scaled. Larger ones are polycystic.
_ANIMAL_ML, _USUAL_KIDNEYS_ML, _POLYCYSTIC_ML = 5.0, 400.0, 1200.0

#: The share of its surface that lies against kidney: at most 0.1 for the livers of BTCV and CHAOS.
_APART, _EMBEDDED = 0.15, 0.35

#: How much of the ellipsoid of equal moments it fills: over 0.9 for most large tumours of KiTS.
_WEDGE = 0.78


def third_value_of(label: Volume) -> str | None:
    """``tumor`` or ``liver``, or None if it could be either. The label must hold the value."""
    whole = label.canonical()
    box = bounding_box(whole.array) or ()
    near = whole.crop(box).thinned(min(_SAMPLE_MM, 5 * whole.spacing_mm.min()))
    masses = pieces(near.with_array(near.array == Ct.tumor))
    if not masses:
        return "tumor"
    ends = (whole.array[0], whole.array[-1])
    return _judged(masses[0], near, cut=any((plane == Ct.tumor).any() for plane in ends))


def first_value_is_liver(label: Volume) -> bool:
    """Whether values 1 to 3 are plainly a liver and two kidneys, as CHAOS codes them."""
    near = label.crop(bounding_box(label.array) or ())
    if np.count_nonzero(near.array == 1) * near.voxel_ml < _PLAIN_LIVER_ML:
        return False
    ours = np.array([0, Mr.liver, Mr.kidney_right, Mr.kidney_left, 0], np.uint8)[near.array]
    return third_value_of(near.with_array(ours)) == "liver"


def _judged(mass: Piece, label: Volume, *, cut: bool) -> str | None:
    kidneys = label.with_array((label.array == Ct.kidney_right) | (label.array == Ct.kidney_left))
    kidneys_ml = np.count_nonzero(kidneys.array) * label.voxel_ml
    is_animal = 0 < kidneys_ml < _ANIMAL_ML
    size_ml = mass.volume_ml * (_USUAL_KIDNEYS_ML / kidneys_ml if is_animal else 1)
    if size_ml < (_LEAST_PART_ML if cut else _LEAST_LIVER_ML):
        return "tumor"
    is_wedge = size_ml >= _PLAIN_LIVER_ML and _fill(mass) < _WEDGE
    if not kidneys_ml:
        return "liver" if is_wedge else None
    rightwards, _, upwards = mass.points_mm.mean(axis=0) - points_mm(kidneys).mean(axis=0)
    surface = shell(np.pad(mass.mask.array, 1))[1:-1, 1:-1, 1:-1]
    contact = dilate(kidneys.array)[mass.box][surface].mean()
    if kidneys_ml < _POLYCYSTIC_ML and (contact >= _EMBEDDED or upwards < 0):
        return "tumor"
    has_both = all((label.array == side).any() for side in (Ct.kidney_right, Ct.kidney_left))
    lies_apart = has_both and contact < _APART and size_ml >= _PLAIN_LIVER_ML
    in_place = upwards > 0 and rightwards > 0 and contact < _EMBEDDED
    return "liver" if in_place and (is_wedge or lies_apart) else None


def _fill(mass: Piece) -> float:
    steps = mass.mask.affine[:3, :3]
    covariance = np.cov(mass.points_mm.T, bias=True) + steps @ steps.T / 12
    return float(1000 * mass.volume_ml / (4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * covariance))))
