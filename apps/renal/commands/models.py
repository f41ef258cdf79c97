"""``renal models``."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options, own_models
from renal_core.errors import NotFoundError, RenalError
from renal_core.models import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from renal_trainers.registry import Registry

Which = Annotated[
    str | None, typer.Option("--model", help="Default: the one that this site has trained.")
]

app = typer.Typer(
    no_args_is_help=True,
    help="Register an nnU-Net or a MONAI bundle, or see and change a site's retrained versions.",
)
app.command("list")(own_models.list_models)
for command in (own_models.add, own_models.default, own_models.remove):
    app.command()(command)


@app.command()
def history(
    studies: options.Studies,
    model: Which = None,
    workspace: options.Workspace = None,
) -> None:
    """Show every retraining and switch, and the live version's file."""
    registry = _registry(studies, model, workspace)
    table = terminal.table("Time", "Version", "Outcome", "Reason", left=4)
    for event in registry.history():
        time = datetime.fromtimestamp(event["time"]).strftime("%Y-%m-%d %H:%M")
        table.add_row(time, event["version"], event["outcome"], event["reason"])
    if table.rows:
        terminal.out.print(table)
    terminal.out.print(f"Live: {registry.live} ({registry.path()})", soft_wrap=True)


@app.command()
def rollback(
    studies: options.Studies,
    model: Which = None,
    workspace: options.Workspace = None,
) -> None:
    """Return to the version that was live before. A running server follows at once."""
    terminal.out.print(f"Live: {_registry(studies, model, workspace).roll_back()}")


@app.command()
def use(
    version: Annotated[str, typer.Argument(help="A version from the history, or 'shipped'.")],
    studies: options.Studies,
    model: Which = None,
    workspace: options.Workspace = None,
) -> None:
    """Make a version live, even one that is waiting or was rejected."""
    _registry(studies, model, workspace).use(version)
    terminal.out.print(f"Live: {version}")


def _registry(studies: str, model: str | None, workspace: Path | None) -> Registry:
    from renal.settings import Settings
    from renal_core.own_models import trainable_model
    from renal_trainers.registry import Registry

    path = Settings.given(studies=studies, workspace=workspace).workspace_path
    if not path.is_dir():
        raise NotFoundError(f"there is no workspace at {path}; check --studies and --workspace")
    if model:
        return Registry(path / "models", trainable_model(model))
    trained = [x for each in MODELS.values() if (x := Registry(path / "models", each)).history()]
    if len(trained) > 1:
        names = ", ".join(registry.model.name for registry in trained)
        raise RenalError(f"this site has trained {names}; name one with --model")
    return trained[0] if trained else Registry(path / "models", MODELS[DEFAULT_MODEL])
