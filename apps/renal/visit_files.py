"""One patient's visits, from label files."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from renal.label_input import Case, name_of, read_case
from renal.measuring import measure_case
from renal.patients.lookup import days_of
from renal.patients.table import Entry
from renal.visits import Visit, aged, in_order
from renal_core.errors import ModalityError
from renal_core.measurements import DEFAULT_MARGIN_MM
from renal_core.measurements.mayo import Person


def read_visits(
    labels: Sequence[Path],
    entries: Sequence[Entry],
    dates: Sequence[datetime],
    person: Person,
    *,
    model: str | None,
    coding: str | None,
    image: Path | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
) -> tuple[list[Visit], Case]:
    """The visits in order of time, and the latest's case, which ``person`` and ``image`` are of."""
    dated = sorted(zip(days_of(entries, dates), labels, entries, strict=True), key=lambda x: x[0])
    visits = []
    for number, (day, path, entry) in enumerate(dated, start=1):
        scan = image if number == len(dated) else None
        case = read_volume_case(path, model=model, coding=coding, image=scan)
        known = aged(person, (day - dated[-1][0]).days) | entry.person
        visits.append(Visit(name_of(path), day, measure_case(case, known, margin_mm)))
    return in_order(visits), case


def read_volume_case(
    path: Path, *, model: str | None, coding: str | None, image: Path | None
) -> Case:
    """A label of CT or MR."""
    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        case = read_case(path, model=model, coding=coding, image=image)
        if case.label.modality in ("CT", "MR"):
            return case
    raise ModalityError(
        f"{path}: this takes labels of CT and MR; `renal measure` takes the others, and "
        "`renal segment` writes a slide's report"
    )
