"""What a reader should know before trusting a case's figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from renal_core.masks import dilate
from renal_core.measurements.anatomy import SIDES, Anatomy, Kidney, box_within, volume_ml_of
from renal_core.measurements.landmarks import Landmarks
from renal_core.volume import grow_box

_THICK_SLICES_MM = 5.5
_STRAY_ML = 0.1
_RIND_ADDS_MM = 10.0

#: From an atrophic kidney to a polycystic one. Outside it, suspect the voxel size or the label.
_USUAL_LENGTH_MM = (40.0, 350.0)

#: On MR the kidney includes its cysts. Stray pieces are judged by their share, as in a mouse.
_MR_LENGTH_MM = (40.0, 450.0)
_MR_STRAY_SHARE = 0.005
_FEWEST_SLICES = 4

type Flag = tuple[str, str | None, str]


def flags_of(
    anatomy: Anatomy, landmarks: Mapping[str, Landmarks | None]
) -> list[dict[str, str | None]]:
    """Each has a ``code`` for programs, a ``side`` or None, and a ``text`` for people."""
    found = list(_of_pair(anatomy))
    for side, kidney in anatomy.kidneys.items():
        found += _of_kidney(kidney, landmarks.get(side))
    if loose := sum(x.kind == "tumor" and not x.attached for x in anatomy.lesions):
        subject = f"{loose} tumours touch" if loose > 1 else "A tumour touches"
        found.append(("detached_tumor", None, f"{subject} no parenchyma."))
    thickest = anatomy.label.spacing_mm.max()
    if anatomy.kidneys and thickest > _THICK_SLICES_MM:
        text = f"The slices are {thickest:.1f} mm apart: small lesions and distances are rough."
        found.append(("thick_slices", None, text))
    return _listed(found)


def mr_flags_of(anatomy: Anatomy) -> list[dict[str, str | None]]:
    found = list(_of_pair(anatomy))
    for side, kidney in anatomy.kidneys.items():
        found += _of_size(kidney, _MR_LENGTH_MM, _MR_STRAY_SHARE * kidney.volume_ml)
        slices = kidney.parenchyma.shape[kidney.parenchyma.spacing_mm.argmax()]
        if slices < _FEWEST_SLICES and not kidney.truncated:
            text = f"The {side} kidney lies on only {slices} of the slices: its sizes are rough."
            found.append(("thick_slices", side, text))
    if anatomy.liver and anatomy.liver.truncated:
        text = "The scan cuts off the liver: its volume is too low."
        found.append(("liver_truncated", None, text))
    return _listed(found)


def _listed(found: list[Flag]) -> list[dict[str, str | None]]:
    return [{"code": code, "side": side, "text": text} for code, side, text in found]


def _of_pair(anatomy: Anatomy) -> Iterator[Flag]:
    missing = [side for side in SIDES if side not in anatomy.kidneys]
    if len(missing) == len(SIDES):
        yield "no_kidney", None, "No kidney was found."
    elif missing:
        yield "one_kidney", missing[0], f"No {missing[0]} kidney was found."
    else:
        right, left = anatomy.kidneys["right"], anatomy.kidneys["left"]
        if right.body.moments[0][0] < left.body.moments[0][0]:
            text = "The right kidney lies to the left of the left one: the sides may be swapped."
            yield "sides_swapped", None, text
        if _touch(anatomy):
            text = "The kidneys touch, as in a horseshoe: each side's figures depend on the cut."
            yield "sides_touch", None, text


def _touch(anatomy: Anatomy) -> bool:
    label = anatomy.label
    boxes = (
        grow_box(box_within(label, kidney.parenchyma), 1, label.shape)
        for kidney in anatomy.kidneys.values()
    )
    spans = zip(*boxes, strict=True)
    shared = label.array[tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in spans)]
    return bool((dilate(shared == SIDES["right"].value) & (shared == SIDES["left"].value)).any())


def _of_size(
    kidney: Kidney, usual_mm: tuple[float, float], stray_limit_ml: float
) -> Iterator[Flag]:
    side, length_mm = kidney.side, kidney.axes[0].length_mm
    if kidney.truncated:
        text = f"The scan cuts off the {side} kidney: its sizes are too low"
        yield "truncated", side, text + (", and its scores unsure." if kidney.lesions else ".")
    elif not usual_mm[0] <= length_mm <= usual_mm[1]:
        text = f"The {side} kidney is {length_mm:.0f} mm long: unless it is an animal's, check"
        yield "unusual_size", side, f"{text} the label and the voxel size."
    stray_ml = volume_ml_of(kidney.outline) - volume_ml_of(kidney.body.mask)
    if stray_ml >= stray_limit_ml:
        text = f"{stray_ml:.3g} mL of the {side} kidney lie apart: in its volume, not in its axes."
        yield "stray_parenchyma", side, text


def _of_kidney(kidney: Kidney, landmarks: Landmarks | None) -> Iterator[Flag]:
    side = kidney.side
    yield from _of_size(kidney, _USUAL_LENGTH_MM, _STRAY_ML)
    if landmarks and any(
        axis.length_mm - np.ptp(landmarks.hull.corners_mm @ axis.direction) > _RIND_ADDS_MM
        for axis in kidney.axes
    ):
        text = f"The {side} kidney's axes include a thin rind of parenchyma around a lesion."
        yield "rind", side, text
    if landmarks and landmarks.sinus_assumed:
        text = f"The {side} kidney's label has no sinus, so nephrometry assumes one of usual size."
        yield "sinus_assumed", side, text
