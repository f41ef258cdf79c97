"""The measurements of an MR label, as they appear in JSON. docs/measurements.md defines them."""

from __future__ import annotations

import numpy as np

from renal_core.measurements import Figures, is_truncated, rounded
from renal_core.measurements.anatomy import SIDES, Kidney, mr_anatomy_of
from renal_core.measurements.ct import FORMAT_VERSION, kidney_sizes, point_figures
from renal_core.measurements.flags import mr_flags_of
from renal_core.measurements.mayo import NOBODY, with_mayo
from renal_core.volume import Volume


def measure_mr(label: Volume) -> Figures:
    """Measure a label in the coding of ``mr_kidney_liver``. What is absent is None, never 0."""
    anatomy = mr_anatomy_of(label)
    total_ml, liver = sum(kidney.volume_ml for kidney in anatomy.kidneys.values()), anatomy.liver
    kidneys = {side: _kidney(kidney, total_ml) for side, kidney in anatomy.kidneys.items()}
    figures = {
        "format_version": FORMAT_VERSION,
        "kidneys": dict.fromkeys(SIDES) | kidneys,
        "total_kidney_volume_ml": rounded(total_ml) if total_ml else None,
        "liver": liver and {"volume_ml": rounded(liver.volume_ml), "truncated": liver.truncated},
        "flags": mr_flags_of(anatomy),
    }
    return with_mayo(figures, NOBODY)


def volumes_of(figures: Figures) -> dict[str, Figures | None]:
    """Each volume and whether it is cut off, by its name in ``volume_ranges_ml``."""
    total_ml = figures["total_kidney_volume_ml"]
    return {
        **{f"kidney_{side}": kidney for side, kidney in figures["kidneys"].items()},
        "total_kidney": total_ml and {"volume_ml": total_ml, "truncated": is_truncated(figures)},
        "liver": figures["liver"],
    }


def with_ranges(figures: Figures, noted: Figures) -> Figures:
    """Add the model's ranges from earlier figures of a label, unless it has changed since."""
    if "volume_ranges_ml" not in noted or "liver" not in figures:
        return figures
    now, then = (
        [x["volume_ml"] if x else 0 for x in volumes_of(each).values()] for each in (figures, noted)
    )
    same = np.allclose(now, then, rtol=2e-5, atol=0)
    return figures | {"volume_ranges_ml": noted["volume_ranges_ml"]} if same else figures


def _kidney(kidney: Kidney, total_ml: float) -> Figures:
    return kidney_sizes(kidney) | {
        "split_volume_percent": rounded(100 * kidney.volume_ml / total_ml),
        "centre_ras_mm": point_figures(kidney.body.moments[0]),
        "truncated": kidney.truncated,
    }
