"""``renal segment``."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import RenalError
from renal_core.files import replacing
from renal_core.models import DEFAULT_MODEL

if TYPE_CHECKING:
    from renal.api import Result
    from renal_core.formats.volumes import Source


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
    dicom: Annotated[
        bool, typer.Option("--dicom", help="Also write NAME.seg.dcm and NAME.sr.dcm (DICOM input).")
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
                if dicom and source.dicom is None:
                    raise RenalError("--dicom needs a DICOM series, since a SEG refers to one")
                result = api.result_of(segmenter(reading.result()), segmenter)
                result.save(output, source.name)
                if dicom:
                    _write_dicom(result, source, output)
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


def _write_dicom(result: "Result", source: "Source", folder: Path) -> None:
    from renal_core.formats.dicom_origin import Origin
    from renal_core.formats.provenance import Provenance
    from renal_core.formats.sr_writer import label_documents

    assert source.dicom
    origin, figures = Origin.of(source.dicom), result.measurements
    series = origin.attributes["SeriesInstanceUID"]
    made = Provenance(series, figures["model"], time.time(), figures["model_version"])
    for document in label_documents(result.label, figures, origin, made):
        with replacing(folder / f"{source.name}.{document.Modality.lower()}.dcm") as partial:
            document.save_as(partial)
