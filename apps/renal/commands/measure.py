"""``renal measure``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from renal.commands import options
from renal.commands.options import Age, AsJson, DateOrder, Height, LabelModel, Margin, Patients
from renal.terminal import print_measurements
from renal_core.errors import RenalError
from renal_core.measurements import DEFAULT_MARGIN_MM


def measure(
    label: Annotated[Path, typer.Argument(help="A label file.", show_default=False)],
    labels: options.Coding = None,
    model: LabelModel = None,
    image: Annotated[
        Path | None,
        typer.Option(help="The label's scan: it adds mean HU, and helps to place a single kidney."),
    ] = None,
    margin_mm: Margin = DEFAULT_MARGIN_MM,
    age: Age = None,
    height: Height = None,
    patients: Patients = None,
    date_order: DateOrder = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    as_json: AsJson = False,
) -> None:
    """Measure an existing label."""
    from renal.label_folders import labels_in
    from renal.measuring import measure_file
    from renal.patients.lookup import entries_of
    from renal.patients.person import typed_person
    from renal.scans import Scale

    if label.is_dir() and len(labels_in(label)) > 1:
        raise RenalError(
            f"{label} holds several labels; measure one, or put a study's final labels in a table "
            "with renal cohort --reviewed"
        )
    person = typed_person(age, height) | entries_of([label], patients, date_order)[0].person
    measurements = measure_file(
        label, model=model, coding=labels, image=image, margin_mm=margin_mm, person=person,
        scale=Scale(um_per_px, mm_per_px),
    )  # fmt: skip
    if as_json:
        print(json.dumps(measurements, indent=2))
    else:
        print_measurements(label.name, measurements)
