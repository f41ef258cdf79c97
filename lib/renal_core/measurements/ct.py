"""The measurements of a CT label, as they appear in JSON. docs/measurements.md defines them."""

from __future__ import annotations

from math import pi
from typing import Any

from renal_core.measurements.anatomy import SIDES, Anatomy, Kidney, Lesion, anatomy_of
from renal_core.volume import Volume

FORMAT_VERSION = 1

#: The rim of parenchyma that is taken out with a tumour, unless another is asked for.
DEFAULT_MARGIN_MM = 5.0


def measure_ct(
    label: Volume, scan: Volume | None = None, *, margin_mm: float = DEFAULT_MARGIN_MM
) -> dict[str, Any]:
    """Measure a label in the coding of ``ct_kidney_tumor``. What is absent is None, never 0."""
    return describe(anatomy_of(label))


def describe(anatomy: Anatomy) -> dict[str, Any]:
    kidneys = anatomy.kidneys
    parenchyma_ml = sum(kidney.volume_ml for kidney in kidneys.values())
    total_ml = parenchyma_ml + sum(lesion.piece.volume_ml for lesion in anatomy.lesions)
    return {
        "format_version": FORMAT_VERSION,
        "kidneys": {
            side: _kidney(kidneys[side], parenchyma_ml) if side in kidneys else None
            for side in SIDES
        },
        "total_kidney_volume_ml": rounded(total_ml) if total_ml else None,
        "lesions": [_lesion(lesion) for lesion in anatomy.lesions],
    }


def ellipsoid_volume_ml(length_mm: float, width_mm: float, thickness_mm: float) -> float:
    return pi / 6 * length_mm * width_mm * thickness_mm / 1000


def rounded(value: float) -> float:
    """Six significant digits: enough for a mouse, and free of rounding noise."""
    return float(f"{value:.6g}")


def _kidney(kidney: Kidney, parenchyma_ml: float) -> dict[str, Any]:
    length, width, thickness = (axis.length_mm for axis in kidney.axes)
    tumor_ml, cyst_ml = (
        sum(lesion.piece.volume_ml for lesion in kidney.lesions if lesion.kind == kind)
        for kind in ("tumor", "cyst")
    )
    figures = {
        "volume_ml": kidney.volume_ml,
        "length_mm": length,
        "width_mm": width,
        "thickness_mm": thickness,
        "ellipsoid_volume_ml": ellipsoid_volume_ml(length, width, thickness),
        "tumor_volume_ml": tumor_ml,
        "cyst_volume_ml": cyst_ml,
        "tumor_to_kidney_ratio": tumor_ml / kidney.volume_ml,
        "tumor_fraction": tumor_ml / (kidney.volume_ml + tumor_ml),
        "split_volume_percent": 100 * kidney.volume_ml / parenchyma_ml,
    }
    return {name: rounded(value) for name, value in figures.items()} | {
        "truncated": kidney.truncated
    }


def _lesion(lesion: Lesion) -> dict[str, Any]:
    return {
        "kind": lesion.kind,
        "side": lesion.side,
        "volume_ml": rounded(lesion.piece.volume_ml),
        "diameter_mm": rounded(lesion.diameter.length_mm),
        "axial_diameter_mm": rounded(lesion.axial_diameter.length_mm),
        "centre_ras_mm": [round(mm, 2) for mm in lesion.shape.moments[0].tolist()],
        "truncated": lesion.truncated,
    }
