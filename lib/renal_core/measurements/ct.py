"""The measurements of a CT label, as they appear in JSON. docs/measurements.md defines them."""

from __future__ import annotations

from dataclasses import asdict
from math import pi
from typing import Any

import numpy as np

from renal_core.errors import GeometryError
from renal_core.measurements import DEFAULT_MARGIN_MM, rounded
from renal_core.measurements.anatomy import SIDES, Anatomy, Kidney, Lesion, anatomy_of, box_within
from renal_core.measurements.flags import flags_of
from renal_core.measurements.landmarks import Landmarks, landmarks_of
from renal_core.measurements.mayo import NOBODY, with_mayo
from renal_core.measurements.nephrometry import nephrometry_of, size_category
from renal_core.measurements.resection import check_margin, contact_area_mm2, margin_of
from renal_core.volume import Array, Volume

FORMAT_VERSION = 1

_SCORE_FIELDS = ("total", "radius", "exophytic", "nearness", "location", "suffix", "complexity")


def measure_ct(
    label: Volume, scan: Volume | None = None, *, margin_mm: float = DEFAULT_MARGIN_MM
) -> dict[str, Any]:
    """Measure a label in the coding of ``ct_kidney_tumor``. What is absent is None, never 0.

    A scan on the label's grid adds mean HU.
    """
    if scan is not None and not scan.same_grid(label):
        raise GeometryError("the label is not on the scan's grid")
    return describe(anatomy_of(label), scan, margin_mm=margin_mm)


def describe(
    anatomy: Anatomy, scan: Volume | None = None, *, margin_mm: float = DEFAULT_MARGIN_MM
) -> dict[str, Any]:
    check_margin(margin_mm)
    kidneys, label = anatomy.kidneys, anatomy.label
    hu = scan.canonical() if scan is not None and scan.modality in (None, "CT") else None
    parenchyma_ml = sum(kidney.volume_ml for kidney in kidneys.values())
    total_ml = parenchyma_ml + sum(lesion.piece.volume_ml for lesion in anatomy.lesions)
    lesions = {lesion: _lesion(lesion, hu) for lesion in anatomy.lesions}
    sides: dict[str, Any] = dict.fromkeys(SIDES)
    landmarks = {}
    for side, kidney in kidneys.items():
        sides[side] = _kidney(kidney, parenchyma_ml, hu)
        if tumors := [lesion for lesion in kidney.lesions if lesion.kind == "tumor"]:
            landmarks[side] = landmarks_of(kidney, label)
            margins = [margin_of(tumor, kidney, margin_mm) for tumor in tumors]
            sides[side] |= _remaining(kidney, margins)
            for tumor, margin in zip(tumors, margins, strict=True):
                lesions[tumor] |= _surgery(tumor, kidney, landmarks[side])
                lesions[tumor] |= _remaining(kidney, [margin])
    figures = {
        "format_version": FORMAT_VERSION,
        "kidneys": sides,
        "total_kidney_volume_ml": rounded(total_ml) if total_ml else None,
        "lesions": list(lesions.values()),
        "margin_mm": margin_mm,
        "flags": flags_of(anatomy, landmarks),
    }
    return with_mayo(figures, NOBODY)


def ellipsoid_volume_ml(length_mm: float, width_mm: float, thickness_mm: float) -> float:
    return pi / 6 * length_mm * width_mm * thickness_mm / 1000


def kidney_sizes(kidney: Kidney) -> dict[str, Any]:
    length, width, thickness = (axis.length_mm for axis in kidney.axes)
    sizes = {
        "volume_ml": kidney.volume_ml,
        "length_mm": length,
        "width_mm": width,
        "thickness_mm": thickness,
        "ellipsoid_volume_ml": ellipsoid_volume_ml(length, width, thickness),
    }
    return {name: rounded(value) for name, value in sizes.items()}


def _kidney(kidney: Kidney, parenchyma_ml: float, scan: Volume | None) -> dict[str, Any]:
    tumor_ml, cyst_ml = (
        sum(lesion.piece.volume_ml for lesion in kidney.lesions if lesion.kind == kind)
        for kind in ("tumor", "cyst")
    )
    figures = {
        **kidney_sizes(kidney),
        "tumor_volume_ml": tumor_ml,
        "cyst_volume_ml": cyst_ml,
        "tumor_to_kidney_ratio": tumor_ml / kidney.volume_ml,
        "tumor_fraction": tumor_ml / (kidney.volume_ml + tumor_ml),
        "split_volume_percent": 100 * kidney.volume_ml / parenchyma_ml,
    }
    return {name: rounded(value) for name, value in figures.items()} | {
        "mean_hu": _mean_hu(kidney.parenchyma, scan),
        "remaining_parenchyma_ml": None,
        "remaining_parenchyma_percent": None,
        "centre_ras_mm": point_figures(kidney.body.moments[0]),
        "truncated": kidney.truncated,
    }


def _lesion(lesion: Lesion, scan: Volume | None) -> dict[str, Any]:
    diameter_mm = rounded(lesion.diameter.length_mm)
    return {
        "kind": lesion.kind,
        "side": lesion.side,
        "volume_ml": rounded(lesion.piece.volume_ml),
        "diameter_mm": diameter_mm,
        "axial_diameter_mm": rounded(lesion.axial_diameter.length_mm),
        "mean_hu": _mean_hu(lesion.piece.mask, scan),
        "centre_ras_mm": point_figures(lesion.shape.moments[0]),
        "truncated": lesion.truncated,
        "size_category": size_category(diameter_mm) if lesion.kind == "tumor" else None,
        "nephrometry": None,
        "c_index": None,
        "contact_area_cm2": None,
        "remaining_parenchyma_ml": None,
        "remaining_parenchyma_percent": None,
    }


def _surgery(tumor: Lesion, kidney: Kidney, landmarks: Landmarks | None) -> dict[str, Any]:
    contact = {"contact_area_cm2": rounded(contact_area_mm2(tumor, kidney) / 100)}
    if landmarks is None:
        return contact
    score = nephrometry_of(tumor, landmarks)
    behind = {k: v if isinstance(v, bool) else rounded(v) for k, v in asdict(score).items()}
    parts = {name: getattr(score, name) for name in _SCORE_FIELDS}
    return contact | {"nephrometry": parts | behind, "c_index": rounded(score.c_index)}


def _remaining(kidney: Kidney, margins: list[Volume | None]) -> dict[str, float]:
    left = kidney.parenchyma.array.copy()
    for margin in margins:
        if margin is not None:
            left[box_within(kidney.parenchyma, margin)] &= ~margin.array
    left_ml = np.count_nonzero(left) * kidney.parenchyma.voxel_ml
    return {
        "remaining_parenchyma_ml": rounded(left_ml),
        "remaining_parenchyma_percent": rounded(100 * left_ml / kidney.volume_ml),
    }


def _mean_hu(mask: Volume, scan: Volume | None) -> float | None:
    if scan is None:
        return None
    mean = float(scan.array[box_within(scan, mask)][mask.array].mean(dtype=float))
    return rounded(mean) if np.isfinite(mean) else None


def point_figures(point_mm: Array) -> list[float]:
    return [round(mm, 2) for mm in point_mm.tolist()]
