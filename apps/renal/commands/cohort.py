"""``renal cohort``."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import RenalError
from renal_core.measurements import DEFAULT_MARGIN_MM

if TYPE_CHECKING:
    from renal.cohort.build import Cohort


def cohort(
    studies: Annotated[
        str, typer.Argument(help="A folder of scans, or a DICOMweb address.", show_default=False)
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table: .csv or .parquet.")],
    patients: options.Patients = None,
    date_order: options.DateOrder = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Measure a scan's final label, where it has one.")
    ] = False,
    save_labels: Annotated[
        Path | None, typer.Option(help="A folder for each scan's label and JSON.")
    ] = None,
    ray: Annotated[str | None, typer.Option(help="The address of a Ray cluster to run on.")] = None,
    margin_mm: options.Margin = DEFAULT_MARGIN_MM,
    model: Annotated[
        str | None, typer.Option(help="Only this model's scans. Else CT and MR each get their own.")
    ] = None,
    device: options.Device = "auto",
    weights: options.Weights = None,
    labels: options.Coding = None,
    workspace: options.Workspace = None,
) -> None:
    """Segment and measure a folder or an archive into one table. Run it again to resume."""
    from renal.cohort.build import build_cohort
    from renal.cohort.jobs import datastore_jobs, folder_jobs
    from renal.cohort.table_files import check_table_path, write_table
    from renal.cohort.work import Recipe, weights_for
    from renal.patients.table import PatientTable, read_patients
    from renal.settings import Settings
    from renal.store.datastore import open_datastore
    from renal_core.measurements.resection import check_margin

    check_margin(margin_mm)
    check_table_path(output)
    if save_labels and save_labels.resolve().is_relative_to(Path(studies).resolve()):
        raise RenalError("--save-labels must be outside the folder of scans")
    table = read_patients(patients, date_order) if patients else PatientTable()
    settings = Settings.given(studies=studies, workspace=workspace, labels=labels, device=device)
    list_jobs = partial(folder_jobs, Path(studies))
    if settings.is_archive or reviewed:
        list_jobs = partial(datastore_jobs, open_datastore(settings), reviewed=reviewed)
    recipe = Recipe(weights_for(model, weights), device, margin_mm, keep_labels=bool(save_labels))
    result = build_cohort(
        list_jobs, recipe, output, patients=table, labels_folder=save_labels, ray_address=ray,
        relist=settings.is_archive,
    )  # fmt: skip
    write_table(result.rows, output)
    _summarise(result, output)


def _summarise(result: Cohort, output: Path) -> None:
    for row in result.rows:
        if row["status"] == "failed":
            terminal.print_error(f"{row['id']}: {row['error']}")
    terminal.print_some("Not in the patient table", result.not_in_table)
    terminal.print_some("In the patient table, without a scan", result.without_scan)
    counts = Counter(row["status"] for row in result.rows)
    terminal.out.print(
        f"{counts['ok']} measured ({result.reused} by an earlier run), "
        f"{counts['failed']} failed, {counts['skipped']} skipped."
    )
    terminal.print_written(output)
    if counts["failed"]:
        raise typer.Exit(1)
