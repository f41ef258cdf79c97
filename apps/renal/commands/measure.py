"""``renal measure``."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from renal.commands import options
from renal.terminal import print_measurements
from renal_core.measurements import DEFAULT_MARGIN_MM


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


Margin = Annotated[
    float, typer.Option("--margin-mm", help="The rim of parenchyma that goes with a tumour.")
]
Age = Annotated[str | None, typer.Option("--age", help="In years at the scan, for the Mayo class.")]
Height = Annotated[
    str | None, typer.Option("--height", help="For the Mayo class: 1.76, 176, 176cm or 69in.")
]
Patients = Annotated[
    Path | None,
    typer.Option("--patients", help="A CSV or Excel table of id, patient, age, height, sex, date."),
]
DateOrder = Annotated[
    Order | None, typer.Option("--date-order", help="How that table means 01/02/2024.")
]
LabelModel = Annotated[
    str | None, typer.Option("--model", help="Whose labels these are, if the files do not say.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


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
    from renal.measuring import measure_file
    from renal.patients.lookup import entries_of
    from renal.patients.person import typed_person
    from renal.scans import Scale

    person = typed_person(age, height) | entries_of([label], patients, date_order)[0].person
    measurements = measure_file(
        label, model=model, coding=labels, image=image, margin_mm=margin_mm, person=person,
        scale=Scale(um_per_px, mm_per_px),
    )  # fmt: skip
    if as_json:
        print(json.dumps(measurements, indent=2))
    else:
        print_measurements(label.name, measurements)
