"""``renal accounts``. Changes take effect in a running server."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import NotFoundError

if TYPE_CHECKING:
    from renal.server.accounts import Accounts, Role

app = typer.Typer(no_args_is_help=True, help="Say who may log in to the server.")


class RoleName(StrEnum):
    annotator = "annotator"
    reviewer = "reviewer"
    admin = "admin"


Name = Annotated[str, typer.Argument(help="The account's name.", show_default=False)]

_LOOPBACK_ONLY = "There are no accounts, so only this machine is served, without a login."


@app.command()
def add(
    name: Name,
    studies: options.Studies,
    role: Annotated[RoleName, typer.Option(help="What it may do.")] = RoleName.annotator,
    workspace: options.Workspace = None,
) -> None:
    """Add an account. The password is asked for, or read from standard input."""
    accounts = _open(studies, workspace)
    accounts.add(name, _role(role), _ask_password())
    print(f"Added {name} as {role} to {accounts.path}. Everyone must log in to this server.")


@app.command("list")
def show(studies: options.Studies, workspace: options.Workspace = None) -> None:
    """List the accounts."""
    users = _open(studies, workspace).roster().users
    table = terminal.table("Name", "Role", left=2)
    for name in sorted(users):
        table.add_row(name, users[name].role.name)
    terminal.out.print(table if users else _LOOPBACK_ONLY)


@app.command()
def remove(name: Name, studies: options.Studies, workspace: options.Workspace = None) -> None:
    """Remove an account. Its labels stay."""
    accounts = _open(studies, workspace)
    accounts.remove(name)
    print(f"Removed {name}." if accounts.roster().users else f"Removed {name}. {_LOOPBACK_ONLY}")


@app.command()
def password(name: Name, studies: options.Studies, workspace: options.Workspace = None) -> None:
    """Change an account's password, which ends its logins and its key."""
    _open(studies, workspace).set_password(name, _ask_password())
    print(f"Changed the password of {name}.")


@app.command("role")
def change_role(
    name: Name, role: RoleName, studies: options.Studies, workspace: options.Workspace = None
) -> None:
    """Change an account's role."""
    _open(studies, workspace).set_role(name, _role(role))
    print(f"{name} now has the {role} role.")


@app.command()
def key(name: Name, studies: options.Studies, workspace: options.Workspace = None) -> None:
    """Print a personal path to add to the server's address in Slicer. It ends the last one."""
    print(f"/key/{_open(studies, workspace).new_key(name)}")


def _open(studies: str, workspace: Path | None) -> Accounts:
    from renal.server.accounts import Accounts
    from renal.settings import Settings
    from renal.store.workspace import Workspace

    settings = Settings.given(studies=studies, workspace=workspace)
    if not settings.is_archive and not Path(studies).is_dir():
        raise NotFoundError(f"the studies folder {studies} does not exist")
    return Accounts(Workspace(settings.workspace_path).path)


def _role(name: RoleName) -> Role:
    from renal.server.accounts import Role

    return Role[name]


def _ask_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
