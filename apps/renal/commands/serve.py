"""``renal serve``."""

from typing import Annotated

import typer

from renal.commands import options


def serve(
    studies: options.Studies,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: options.Port = 8000,
    workspace: options.Workspace = None,
    labels: options.Coding = None,
) -> None:
    """Serve the MONAI Label app for Slicer, OHIF and the browser."""
    from renal.server.run import run
    from renal.settings import Settings

    settings = Settings.given(studies=studies, workspace=workspace, labels=labels)
    run(settings, host, port, lambda address: print(f"Renal is serving at {address}", flush=True))
