"""``renal serve``."""

from pathlib import Path
from typing import Annotated

import typer

from renal.commands import options


def serve(
    studies: options.Studies,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: options.Port = 8000,
    workspace: options.Workspace = None,
    labels: options.Coding = None,
    model: options.UsualModel = None,
    um_per_px: options.UmPerPx = None,
    mm_per_px: options.MmPerPx = None,
    patients: options.Patients = None,
    live_source: Annotated[
        list[str] | None,
        typer.Option(help="NAME=ADDRESS of a capture device or stream for the live page."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="A PEM certificate, for HTTPS.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
) -> None:
    """Serve the MONAI Label app for Slicer, OHIF and the browser."""
    from renal.server.run import run
    from renal.settings import Settings

    settings = Settings.given(
        studies=studies, workspace=workspace, labels=labels, model=model, um_per_px=um_per_px,
        mm_per_px=mm_per_px, patients=patients, live_sources=";".join(live_source or ()) or None,
    )  # fmt: skip
    run(settings, host, port, _announce, certificate=tls_cert, key=tls_key)


def _announce(address: str) -> None:
    print(f"Renal is serving at {address}", flush=True)
