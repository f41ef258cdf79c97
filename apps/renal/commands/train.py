"""``renal train``."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import RenalError
from renal_core.models import MODELS
from renal_core.own_models import trainable_model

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
    from renal.store.synced import synced_datastore

    settings = Settings.given(
        studies=studies, workspace=workspace, labels=labels, device=device,
        train_steps=steps, train_processes=processes, torchrun=torchrun, um_per_px=um_per_px,
        mm_per_px=mm_per_px,
    )  # fmt: skip
    models = [trainable_model(model)] if model else list(MODELS.values())
    store = synced_datastore(settings)
    while store.identify_next(labelled=True):
        pass
    each = [Retraining(store, declared, settings) for declared in models]
    failed = False
    for retraining in [x for x in each if x.finals()] or each[:1]:
        try:
            event = _retrain(retraining, again)
            _print(retraining.model.name, event)
            _say_what_next(retraining, event)
        except RenalError as error:  # One model's trouble does not hold up the others.
            terminal.print_error(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)


def _retrain(retraining: Retraining, again: bool) -> dict[str, Any]:
    if retraining.new_labels() or again:
        _announce(retraining)
    with terminal.progress_bar() as bar:
        task = bar.add_task("Retraining", total=100)

        def tick() -> None:
            for point in retraining.run.curve()[-1:]:
                bar.update(task, completed=int(100 * point["done"]))

        return retraining(again=again, tick=tick)


def _announce(retraining: Retraining) -> None:
    """Before the wait, so that nobody trains for an hour to hear that it cannot be judged."""
    from renal.learning.groups import patient_of

    finals, needed = retraining.finals(), retraining.settings.validation_patients
    patients = len({patient_of(scan) for scan, _ in finals})
    terminal.err.print(
        f"Retraining {retraining.model.name} on {len(finals)} labels of {patients} patients. "
        f"Every fourth patient is kept for validation, which needs {needed}.",
        soft_wrap=True,
    )


def _say_what_next(retraining: Retraining, event: dict[str, Any]) -> None:
    if not retraining.finals():
        text = "Label scans with renal serve, or bring in existing labels with renal import."
    elif event["outcome"] == "waiting":
        text = "Label more patients and retrain, or make it live as it is with renal models use."
    elif event["outcome"] == "promoted":
        weights = retraining.registry.path(event["version"])
        text = f"The server uses it now. Give renal segment and renal cohort --weights {weights}"
    else:
        return
    terminal.out.print(text, soft_wrap=True)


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
