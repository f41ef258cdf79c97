"""``renal evaluate``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import RenalError
from renal_core.own_models import any_model

if TYPE_CHECKING:
    from renal.store.datastore import Datastore

_SIDE = "A folder of labels, or with --studies a TAG, TAG:AUTHOR or :AUTHOR."
_CODING = "The coding of that side alone."


def evaluate(
    predicted: Annotated[str, typer.Argument(help=_SIDE, show_default=False)],
    reference: Annotated[str, typer.Argument(help="The same, for the truth.", show_default=False)],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for evaluation.json and evaluation.html."),
    ] = None,
    labels: options.Coding = None,
    model: options.LabelModel = None,
    predicted_labels: Annotated[str | None, typer.Option(help=_CODING)] = None,
    reference_labels: Annotated[str | None, typer.Option(help=_CODING)] = None,
    include_truncated: Annotated[
        bool, typer.Option("--include-truncated", help="Count cut-off kidneys in size statistics.")
    ] = False,
    patients: options.Patients = None,
    date_order: options.DateOrder = None,
    studies: Annotated[
        str | None, typer.Option(help="The study folder or DICOMweb address that has the labels.")
    ] = None,
    workspace: options.Workspace = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two sets of labels: a model with readers, or readers with each other."""
    from renal.evaluation import study
    from renal.evaluation.label_sets import label_set, modality_of
    from renal.patients.table import read_patients
    from renal.scans import Scale

    table = read_patients(patients, date_order) if patients else None
    codings = predicted_labels or labels, reference_labels or labels
    store = _store(studies, workspace, codings[1] or codings[0]) if studies else None
    modality = any_model(model).modality if model else modality_of(codings)
    scale = Scale(um_per_px, mm_per_px)
    sides = [
        label_set(text, coding, store, modality=modality, scale=scale)
        for text, coding in zip((predicted, reference), codings, strict=True)
    ]
    with terminal.progress_bar() as bar:
        result = study.evaluate(
            sides[0], sides[1], modality=modality, patients=table,
            include_truncated=include_truncated, track=bar.track,
        )  # fmt: skip
    text = json.dumps(result, indent=1, allow_nan=False) + "\n"
    if as_json:
        print(text, end="")
    else:
        _print(result)
    if output:
        from renal.reports.evaluation import evaluation_report
        from renal.reports.pages import write_text

        for suffix, content in (("json", text), ("html", evaluation_report(result))):
            write_text(output / f"evaluation.{suffix}", content)
            if not as_json:
                terminal.print_written(output / f"evaluation.{suffix}")
    for failure in result["listed"]["failed"]:
        terminal.print_error(f"{failure['id']}: {failure['error']}")
    if result["listed"]["failed"]:
        raise typer.Exit(1)
    if not result["cases"]:
        raise RenalError("no case is on both sides; cases are matched by file name")


def _store(studies: str, workspace: Path | None, coding: str | None) -> Datastore:
    from renal.settings import Settings
    from renal.store.synced import synced_datastore

    return synced_datastore(Settings.given(studies=studies, workspace=workspace, labels=coding))


def _print(result: dict[str, Any]) -> None:
    from renal.evaluation import tables

    brief = tables.agreement_rows(
        result, tables.BRIEF_FOR_MR if result["modality"] == "MR" else tables.BRIEF
    )
    for rows in (tables.region_rows(result), brief, tables.detection_rows(result)):
        if rows.cells:
            terminal.print_rows(rows)
    if mayo := result["mayo"]:
        terminal.print_rows(tables.mayo_rows(result))
        terminal.out.print(f"{mayo['changed']} of {mayo['n']} changed Mayo class.")
    for title, names in tables.listed(result).items():
        terminal.print_some(title, names)
