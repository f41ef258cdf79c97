"""``renal models``."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import NotFoundError
from renal_core.models import DEFAULT_MODEL, model_named

if TYPE_CHECKING:
    from renal_trainers.registry import Registry

app = typer.Typer(
    no_args_is_help=True, help="List a site's model versions, or change the live one."
)


@app.command()
def history(
    studies: options.Studies,
    model: options.Model = DEFAULT_MODEL,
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
    model: options.Model = DEFAULT_MODEL,
    workspace: options.Workspace = None,
) -> None:
    """Return to the version that was live before. A running server follows at once."""
    terminal.out.print(f"Live: {_registry(studies, model, workspace).roll_back()}")


@app.command()
def use(
    version: Annotated[str, typer.Argument(help="A version from the history, or 'shipped'.")],
    studies: options.Studies,
    model: options.Model = DEFAULT_MODEL,
    workspace: options.Workspace = None,
) -> None:
    """Make a version live, even one that is waiting or was rejected."""
    _registry(studies, model, workspace).use(version)
    terminal.out.print(f"Live: {version}")


def _registry(studies: str, model: str, workspace: Path | None) -> "Registry":
    from renal.settings import Settings
    from renal_trainers.registry import Registry

    path = Settings.given(studies=studies, workspace=workspace).workspace_path
    if not path.is_dir():
        raise NotFoundError(f"there is no workspace at {path}; check --studies and --workspace")
    return Registry(path / "models", model_named(model))
