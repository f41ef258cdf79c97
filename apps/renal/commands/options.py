"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

AnyModel = Annotated[
    str | None, typer.Option("--model", help="The model's name. Default: by the modality.")
]
UsualModel = Annotated[
    str | None,
    typer.Option("--model", help="The model for files that state no modality, if it takes them."),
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
