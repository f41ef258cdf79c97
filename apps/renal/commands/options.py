"""Options that several subcommands share."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


AnyModel = Annotated[
    str | None, typer.Option("--model", help="The model's name. Default: by the modality.")
]
UsualModel = Annotated[
    str | None,
    typer.Option(
        "--model",
        help="The model for files that state no modality, or a registered one to draft with.",
    ),
]
UmPerPx = Annotated[
    float | None,
    typer.Option("--um-per-px", help="Micrometres a pixel, of slides and tiles that state none."),
]
MmPerPx = Annotated[
    float | None,
    typer.Option("--mm-per-px", help="Millimetres a pixel, of ultrasound that states none."),
]
Device = Annotated[str, typer.Option("--device", help="auto, cpu or cuda.")]
Weights = Annotated[
    Path | None, typer.Option("--weights", help="A retrained model's file, instead of the shipped.")
]
Coding = Annotated[
    str | None,
    typer.Option("--labels", help="What the label's values mean: renal, kits, btcv or chaos."),
]
Port = Annotated[int, typer.Option("--port", min=1, max=65535, help="The port to listen on.")]
Studies = Annotated[
    str,
    typer.Option("--studies", help="A folder of scans, or a DICOMweb address.", show_default=False),
]
Workspace = Annotated[
    Path | None,
    typer.Option("--workspace", help="Where label versions, scores and models are kept."),
]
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
Dates = Annotated[
    list[datetime] | None,
    typer.Option("--date", formats=["%Y-%m-%d"], help="Each label's date, in the same order."),
]
LatestAge = Annotated[
    str | None, typer.Option("--age", help="In years at the latest visit, for the Mayo class.")
]
