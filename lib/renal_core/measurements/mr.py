"""The measurements of an MR label, as they appear in JSON. docs/polycystic.md defines them."""

from __future__ import annotations

from renal_core.measurements import Figures, rounded
from renal_core.measurements.anatomy import SIDES, Anatomy, Kidney, mr_anatomy_of
from renal_core.measurements.ct import FORMAT_VERSION, kidney_sizes, point_figures
from renal_core.measurements.flags import mr_flags_of
from renal_core.measurements.mayo import Person, with_mayo
from renal_core.volume import Volume


def measure_mr(label: Volume) -> Figures:
    """Measure a label in the coding of ``mr_kidney_liver``. What is absent is None, never 0."""
    return describe_mr(mr_anatomy_of(label))


def describe_mr(anatomy: Anatomy) -> Figures:
    total_ml, liver = sum(kidney.volume_ml for kidney in anatomy.kidneys.values()), anatomy.liver
    kidneys = {side: _kidney(kidney, total_ml) for side, kidney in anatomy.kidneys.items()}
    figures = {
        "format_version": FORMAT_VERSION,
        "kidneys": dict.fromkeys(SIDES) | kidneys,
        "total_kidney_volume_ml": rounded(total_ml) if total_ml else None,
        "liver": liver and {"volume_ml": rounded(liver.volume_ml), "truncated": liver.truncated},
        "flags": mr_flags_of(anatomy),
    }
    return with_mayo(figures, Person())


def _kidney(kidney: Kidney, total_ml: float) -> Figures:
    return kidney_sizes(kidney) | {
        "split_volume_percent": rounded(100 * kidney.volume_ml / total_ml),
        "centre_ras_mm": point_figures(kidney.body.moments[0]),
        "truncated": kidney.truncated,
    }
