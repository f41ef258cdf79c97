"""``renal segment``."""

from pathlib import Path
from typing import Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.models import DEFAULT_MODEL


def segment(
    images: Annotated[
        list[Path],
        typer.Argument(help="NIfTI, NRRD or MetaImage files, or folders of them or of DICOM."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    model: options.Model = DEFAULT_MODEL,
    device: options.Device = "auto",
    weights: options.Weights = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace labels that were edited or made elsewhere.")
    ] = False,
) -> None:
    """Segment and measure scans. Each gives NAME.nii.gz and NAME.json."""
    from renal import api, batch

    sources, failures = batch.collect(images)
    for failure in failures:
        terminal.print_error(failure)
    cases = {}
    with terminal.progress_bar() as bar:
        for source, reading in bar.track(
            batch.read_ahead(sources), total=len(sources), description="Segmenting"
        ):
            # The model loads while the first scan is being read.
            segmenter = api.load_segmenter(model, device, weights)
            try:
                batch.check_destination(source, output, sources, overwrite=overwrite)
                result = api.result_of(segmenter(reading.result()), segmenter)
                result.save(output, source.name)
            except batch.FAILURES as error:
                failures.append(batch.describe_failure(source, error))
                terminal.print_error(failures[-1])
            else:
                cases[source.name] = result.measurements
    if len(cases) == 1:
        terminal.print_measurements(*next(iter(cases.items())))
    elif cases:
        terminal.print_summary(cases)
    if cases:
        terminal.out.print(f"Wrote {len(cases)} result{'s' * (len(cases) > 1)} to {output}")
    if failures:
        raise typer.Exit(1)
