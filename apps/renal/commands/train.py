"""``renal train``."""

from typing import Annotated, Any

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import UnavailableError
from renal_core.models import DEFAULT_MODEL, model_named


def train(
    studies: options.Studies,
    model: options.Model = DEFAULT_MODEL,
    workspace: options.Workspace = None,
    labels: options.Coding = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda.")] = None,
    steps: Annotated[int | None, typer.Option(help="Default: 400 on a CPU, 2000 on a GPU.")] = None,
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
        train_steps=steps, train_processes=processes, torchrun=torchrun,
    )  # fmt: skip
    declared = model_named(model)
    store = open_datastore(settings)
    store.sync()
    if store.problem:
        raise UnavailableError(store.problem)
    retraining = Retraining(store, declared, settings)
    with terminal.progress_bar() as bar:
        task = bar.add_task("Retraining", total=100)

        def tick() -> None:
            for point in retraining.run.curve()[-1:]:
                bar.update(task, completed=int(100 * point["done"]))

        event = retraining(again=again, tick=tick)
    _print(event)


def _print(event: dict[str, Any]) -> None:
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
