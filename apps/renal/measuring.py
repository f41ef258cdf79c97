"""The measurements of any label, by its modality."""

from pathlib import Path

from renal.label_input import Case, read_case
from renal.scans import NO_SCALE, Scale
from renal_core.measurements import DEFAULT_MARGIN_MM, Figures
from renal_core.measurements.ct import measure_ct
from renal_core.measurements.mayo import NOBODY, Person, with_mayo
from renal_core.measurements.mr import measure_mr, with_ranges
from renal_core.measurements.undrawn import undrawn, without
from renal_core.volume import Volume


def measure_label(
    label: Volume,
    scan: Volume | None = None,
    *,
    margin_mm: float = DEFAULT_MARGIN_MM,
    person: Person = NOBODY,
) -> Figures:
    if label.modality == "US":
        from renal_core.measurements.ultrasound import measure_ultrasound

        return measure_ultrasound(label, scan)
    if label.modality == "SM":
        from renal_core.measurements.biopsy import measure_tile

        return measure_tile(label)
    if label.modality == "MR":
        return with_mayo(measure_mr(label), person)
    return with_mayo(measure_ct(label, scan, margin_mm=margin_mm), person)


def measure_case(case: Case, person: Person, margin_mm: float = DEFAULT_MARGIN_MM) -> Figures:
    """What ``person`` lacks comes from the case's DICOM files or its JSON."""
    figures = measure_label(case.label, case.scan, margin_mm=margin_mm, person=person | case.person)
    return with_noted(figures, case.noted)


def with_noted(figures: Figures, noted: Figures) -> Figures:
    """Add what only the model that made the label could know, from its own figures."""
    flags = [x for x in noted.get("flags") or () if isinstance(x, dict)]
    if corrected := [x for x in flags if x.get("code") == "sides_corrected"]:
        figures = figures | {"flags": [*figures.get("flags", ()), *corrected]}
    return without(with_ranges(figures, noted), undrawn(noted))


def measure_file(
    label: Path,
    *,
    model: str | None = None,
    coding: str | None = None,
    image: Path | Volume | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
    person: Person = NOBODY,
    scale: Scale = NO_SCALE,
) -> Figures:
    if label.suffix.lower() in (".tif", ".tiff"):
        from renal_core.formats.slide_mask import is_slide_mask

        if is_slide_mask(label):
            from renal.slides.masks import measure_mask

            return measure_mask(label, um_per_px=scale.um_per_px)
    case = read_case(label, model=model, coding=coding, image=image, scale=scale)
    return measure_case(case, person, margin_mm)
