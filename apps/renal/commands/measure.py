"""``renal measure``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from renal.commands import options
from renal.terminal import print_measurements
from renal_core.measurements import DEFAULT_MARGIN_MM

Margin = Annotated[
    float, typer.Option("--margin-mm", help="The rim of parenchyma that goes with a tumour.")
]
Age = Annotated[str | None, typer.Option("--age", help="In years at the scan, for the Mayo class.")]
Height = Annotated[
    str | None, typer.Option("--height", help="For the Mayo class: 1.76, 176, 176cm or 69in.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def measure(
    label: Annotated[Path, typer.Argument(help="A label file.", show_default=False)],
    labels: options.Coding = None,
    image: Annotated[
        Path | None,
        typer.Option(help="The label's scan: it adds mean HU, and helps to place a single kidney."),
    ] = None,
    margin_mm: Margin = DEFAULT_MARGIN_MM,
    as_json: AsJson = False,
) -> None:
    """Measure the kidneys and lesions of an existing label."""
    from renal.label_input import read_label_and_scan
    from renal_core.measurements.ct import measure_ct

    measurements = measure_ct(*read_label_and_scan(label, labels, image), margin_mm=margin_mm)
    if as_json:
        print(json.dumps(measurements, indent=2))
    else:
        print_measurements(label.name, measurements)
