"""``renal export``."""

from pathlib import Path
from typing import Annotated

import typer

from renal import terminal
from renal.commands import options


def export(
    studies: options.Studies,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A new folder, such as nnUNet_raw/Dataset501_Kidneys."),
    ],
    model: Annotated[
        str | None, typer.Option(help="Whose scans, if several modalities have final labels.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(help="A JSON file for the scan that each case came from.")
    ] = None,
    workspace: options.Workspace = None,
    labels: options.Coding = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
) -> None:
    """Write the scans with final labels as a raw dataset for nnU-Net v2."""
    from renal import exporting
    from renal.settings import Settings
    from renal_core.own_models import any_model

    settings = Settings.given(
        studies=studies, workspace=workspace, labels=labels, um_per_px=um_per_px,
        mm_per_px=mm_per_px,
    )  # fmt: skip
    modality = any_model(model).modality if model else None
    with terminal.progress_bar() as bar:
        done = exporting.export(settings, output, modality=modality, key=key, track=bar.track)
    for scan, cause in done.skipped.items():
        terminal.print_error(f"left out {scan}: {cause}")
    terminal.print_some("In no label, and so not in the dataset", done.missing)
    terminal.out.print(f"Wrote {len(done.scans)} cases to {output}", soft_wrap=True)
    if done.sided:
        terminal.out.print("The labels have sides: train with -tr nnUNetTrainerNoMirroring.")
    if done.skipped:
        raise typer.Exit(1)
