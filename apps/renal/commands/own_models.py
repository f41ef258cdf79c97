"""``renal models add``, ``list``, ``default`` and ``remove``."""

from pathlib import Path
from typing import Annotated

import typer

from renal import terminal
from renal.commands import options

Name = Annotated[str, typer.Argument(help="The model's name in Renal.", show_default=False)]


def add(
    name: Name,
    folder: Annotated[
        Path, typer.Argument(help="An nnU-Net v2 results folder, or a MONAI bundle.")
    ],
    mapping: Annotated[
        list[str] | None,
        typer.Option("--map", help="CLASS=OURS, for each class whose name does not say."),
    ] = None,
    modality: Annotated[str | None, typer.Option(help="CT or MR, if it does not say.")] = None,
    orientation: Annotated[
        str | None,
        typer.Option(help="A scan that it was trained on, or their voxel order, such as LPS."),
    ] = None,
    fold: Annotated[
        list[str] | None, typer.Option(help="A fold of an nnU-Net to use. Default: each.")
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(help="An nnU-Net's file, instead of checkpoint_final.pth.")
    ] = None,
    mirroring: Annotated[
        bool, typer.Option(help="An nnU-Net's mirroring of each window, up to 8 times the work.")
    ] = True,
    memory_gb: Annotated[
        float | None, typer.Option(min=1, max=1e5, help="Its limit. Default: 3/4 of the machine's.")
    ] = None,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a registered model of this name.")
    ] = False,
) -> None:
    """Register an nnU-Net or a MONAI bundle. This runs its code: add only what you trust."""
    from renal import registering
    from renal_core.labels import BACKGROUND
    from renal_infers.own.folders import examine

    found = examine(folder, folds=fold or (), checkpoint=checkpoint)
    model = registering.described(
        name, found, mapping=mapping or (), modality=modality, orientation=orientation,
        mirroring=mirroring, memory_gb=memory_gb,
    )  # fmt: skip
    with terminal.progress_bar() as bar:
        bar.add_task("Trying it on a generated scan", total=None)
        registering.add(model, found, device=device, overwrite=overwrite)
    table = terminal.table("Value", "Its class", "Counts as", left=3)
    for value, theirs in sorted(found.names.items()):
        if model.classes[value] != BACKGROUND:
            table.add_row(str(value), theirs, model.classes[value])
    terminal.out.print(table)
    others = [x for value, x in found.names.items() if value and model.classes[value] == BACKGROUND]
    terminal.print_some("Left out", others)
    terminal.print_some("Not drawn, and so never measured", model.not_drawn)
    if not model.sided:
        terminal.out.print("Sides come from the anatomy.")
    terminal.out.print(f"Added {name} for {model.modality}, version {model.version}.")


def list_models() -> None:
    """Show our models and the registered ones, and which drafts each modality."""
    from renal.scans import default_model
    from renal_core.models import MODELS
    from renal_core.own_models import AnyModel, OwnModel, registered

    table = terminal.table("Name", "Takes", "Default", "Description", left=4)
    table.columns[0].no_wrap = True
    models: list[AnyModel] = [*MODELS.values(), *registered().values()]
    for model in models:
        text = model.description
        if isinstance(model, OwnModel):
            text += f". Version {model.version}, from {model.source}"
        is_default = default_model(model.modality) == model
        table.add_row(model.name, model.modality, "yes" * is_default, text)
    terminal.out.print(table)


def default(name: Name) -> None:
    """Let a model draft its modality wherever none is named. A running server follows at once."""
    from renal_core.own_models import make_default

    terminal.out.print(f"{name} now drafts {make_default(name).modality}.")


def remove(name: Name) -> None:
    """Forget a registered model, and delete our copy of its files. Its labels stay."""
    from renal_core import own_models

    own_models.remove(name)
    terminal.out.print(f"Removed {name}.")
