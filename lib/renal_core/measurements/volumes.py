"""The anatomy and measurements of a CT or an MR label, by the scan's modality."""

from __future__ import annotations

from renal_core.measurements import DEFAULT_MARGIN_MM, Figures
from renal_core.measurements.anatomy import Anatomy, anatomy_of, mr_anatomy_of
from renal_core.measurements.ct import measure_ct
from renal_core.measurements.mr import measure_mr
from renal_core.models import Model
from renal_core.volume import Volume


def anatomy_for(model: Model, label: Volume) -> Anatomy:
    return mr_anatomy_of(label) if model.modality == "MR" else anatomy_of(label)


def measure_volumes(
    model: Model, label: Volume, scan: Volume | None = None, *, margin_mm: float = DEFAULT_MARGIN_MM
) -> Figures:
    """The scan and the margin matter only to CT."""
    if model.modality == "MR":
        return measure_mr(label)
    return measure_ct(label, scan, margin_mm=margin_mm)
