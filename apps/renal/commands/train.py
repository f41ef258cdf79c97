"""``renal train``."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import RenalError, UnavailableError
from renal_core.models import MODELS, model_named

if TYPE_CHECKING:
    from renal.learning.retraining import Retraining


def train(
    studies: options.Studies,
    model: Annotated[
        str | None, typer.Option("--model", help="Default: each model that has final labels.")
    ] = None,
    workspace: options.Workspace = None,
    labels: options.Coding = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda.")] = None,
    steps: Annotated[int | None, typer.Option(help="Default: by the model and the device.")] = None,
    processes: Annotated[int | None, typer.Option(help="Default: one for each GPU.")] = None,
    torchrun: Annotated[
        str | None, typer.Option(help="torchrun's options, for several machines.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Even if no label is new.")] = False,
) -> None:
    """Fine-tune the live model on the final labels. It goes live only if it is no worse."""
    from renal.learning.retraining import Retraining
    from renal.settings import Settings
    from renal.store.datastore import open_datastore

    settings = Settings.given(
        studies=studies, workspace=workspace, labels=labels, device=device,
        train_steps=steps, train_processes=processes, torchrun=torchrun, um_per_px=um_per_px,
        mm_per_px=mm_per_px,
    )  # fmt: skip
    models = [model_named(model)] if model else list(MODELS.values())
    store = open_datastore(settings)
    store.sync()
    if store.problem:
        raise UnavailableError(store.problem)
    while store.identify_next(labelled=True):
        pass
    each = [Retraining(store, declared, settings) for declared in models]
    failed = False
    for retraining in [x for x in each if x.finals()] or each[:1]:
        try:
            _print(retraining.model.name, _retrain(retraining, again))
        except RenalError as error:  # One model's trouble does not hold up the others.
            terminal.print_error(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)


def _retrain(retraining: "Retraining", again: bool) -> dict[str, Any]:
    with terminal.progress_bar() as bar:
        task = bar.add_task("Retraining", total=100)

        def tick() -> None:
            for point in retraining.run.curve()[-1:]:
                bar.update(task, completed=int(100 * point["done"]))

        return retraining(again=again, tick=tick)


def _print(model: str, event: dict[str, Any]) -> None:
    if "version" in event:
        terminal.out.print(model, style="bold")
    for scan, cause in event.get("skipped", {}).items():
        terminal.err.print(f"Left out {scan}: {cause}", soft_wrap=True)
    if event.get("dice"):
        table = terminal.table("Validation Dice", "Live", "Candidate", "Scans")
        for name, dice in event["dice"].items():
            table.add_row(
                name, f"{dice['live']:.3f}", f"{dice['candidate']:.3f}", str(dice["cases"])
            )
        terminal.out.print(table)
    subject = f"Version {event['version']}" if "version" in event else "The model"
    terminal.out.print(f"{subject} is {event['outcome']}: {event['reason']}.", soft_wrap=True)
