"""``renal measure``."""

import json
from pathlib import Path
from typing import Annotated

import typer

import renal
from renal.commands import options
from renal.terminal import print_measurements
from renal_core.errors import RenalError


def measure(
    label: Annotated[Path, typer.Argument(help="A label file.", show_default=False)],
    labels: options.Coding = None,
    image: Annotated[
        Path | None, typer.Option(help="The label's scan, which helps to place a single kidney.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Measure the kidneys and lesions of an existing label."""
    try:
        measurements = renal.measure(label, labels=labels, image=image)
    except RenalError as error:
        raise RenalError(f"{label}: {error}") from error
    if as_json:
        print(json.dumps(measurements, indent=2))
    else:
        print_measurements(label.name, measurements)
