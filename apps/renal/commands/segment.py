"""``renal segment``."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal.commands.options import Age, DateOrder, Height, Patients
from renal_core.errors import RenalError
from renal_core.files import replacing

if TYPE_CHECKING:
    from renal.api import Result
    from renal.patients.table import PatientTable
    from renal_core.formats.volumes import Source
    from renal_core.measurements.mayo import Person


def segment(
    images: Annotated[
        list[Path],
        typer.Argument(help="Volumes, pictures, clips or slides, or folders of them or of DICOM."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    model: options.AnyModel = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    tissue_mask: Annotated[
        Path | None, typer.Option(help="A picture of where one whole slide has tissue.")
    ] = None,
    age: Age = None,
    height: Height = None,
    patients: Patients = None,
    date_order: DateOrder = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace labels that were edited or made elsewhere.")
    ] = False,
    dicom: Annotated[
        bool, typer.Option("--dicom", help="Also write NAME.seg.dcm and NAME.sr.dcm (DICOM input).")
    ] = False,
) -> None:
    """Segment and measure scans. Each gives NAME.json, and NAME.nii.gz, .png or .tif."""
    from renal import api, batch
    from renal.patients.person import typed_person
    from renal.patients.table import PatientTable, read_patients
    from renal.scans import Scale
    from renal_core.formats.volumes import label_suffix
    from renal_core.own_models import any_model

    asked = any_model(model) if model else None
    job = api.Job(asked, device, weights, Scale(um_per_px, mm_per_px), tissue_mask)
    typed = typed_person(age, height)
    table = read_patients(patients, date_order) if patients else PatientTable()
    sources, failures = batch.collect(images)
    if len(sources) > 1 and (age or height or tissue_mask):
        raise RenalError(
            f"--age, --height and --tissue-mask are for one scan, and there are {len(sources)}; "
            "--patients takes a table of ages and heights"
        )
    for failure in failures:
        terminal.print_error(failure)
    cases = {}
    with terminal.progress_bar() as bar:
        for source, reading in bar.track(
            batch.read_ahead(sources, job.read), total=len(sources), description="Segmenting"
        ):
            job.warm_up(source)
            try:
                if dicom and source.dicom is None:
                    raise RenalError("--dicom needs a DICOM series of CT or MR, as a SEG does")
                scan = reading.result()
                for suffix in [label_suffix(scan)] if scan else [".tif", ".geojson", ".xml"]:
                    batch.check_destination(
                        source, output, sources, overwrite=overwrite, suffix=suffix
                    )
                person = typed | _person(source, table)
                result = job.on_scan(scan, person) if scan else job.on_slide(source)
                result.save(output, source.name)
                if dicom and isinstance(result, api.Result):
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


def _person(source: Source, table: PatientTable) -> Person:
    from renal.patients.person import dicom_person, study_date

    header = source.header or {}
    names = source.name, header.get("PatientID"), source.path.absolute().parent.name
    entry = table.find(names, study_date(header))
    return entry.person | dicom_person(header) if entry else dicom_person(header)


def _write_dicom(result: Result, source: Source, folder: Path) -> None:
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
