"""The ``renal`` command. Each subcommand imports what it needs only when it runs."""

import sys
from typing import Annotated

import typer

import renal
from renal.commands import accounts, models
from renal.commands.change import change
from renal.commands.cohort import cohort
from renal.commands.demo import demo
from renal.commands.evaluate import evaluate
from renal.commands.export import export
from renal.commands.import_labels import import_labels
from renal.commands.measure import measure
from renal.commands.report import report
from renal.commands.segment import segment
from renal.commands.serve import serve
from renal.commands.train import train
from renal.terminal import print_error
from renal_core.errors import RenalError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (segment, measure, report, change, cohort, evaluate, serve, train, export, demo):
    app.command()(command)
app.command("import")(import_labels)
app.add_typer(models.app, name="models")
app.add_typer(accounts.app, name="accounts")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"renal {renal.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Segment and measure kidneys. Research software, not a medical device."""


def main() -> None:
    try:
        app(prog_name="renal")
    except (RenalError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
