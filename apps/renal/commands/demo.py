"""``renal demo``."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from renal import terminal
from renal.commands import options


def demo(
    port: options.Port = 8000,
    serve: Annotated[bool, typer.Option(help="Keep serving after printing.")] = True,
) -> None:
    """Generate abdominal phantoms, print their measurements, and serve them."""
    from renal import api
    from renal.server.run import run
    from renal.settings import Settings
    from renal_core.formats.volumes import write_volume
    from renal_core.phantom import DEMO_PHANTOMS

    with tempfile.TemporaryDirectory(prefix="renal-demo-") as folder:
        cases = {}
        with terminal.progress_bar() as bar:
            for name, phantom in bar.track(DEMO_PHANTOMS.items(), description="Generating"):
                scan, _ = phantom.render()
                write_volume(scan, Path(folder, f"{name}.nii.gz"))
                cases[name] = api.segment(scan).measurements
        terminal.out.print("These are generated phantoms, not patients.\n")
        terminal.print_measurements(*next(iter(cases.items())))
        terminal.print_summary(cases)
        if serve:
            run(Settings.given(studies=folder), "127.0.0.1", port, _say_what_to_open)


def _say_what_to_open(address: str) -> None:
    terminal.out.print(
        f"\nOpen {address} in a browser, or enter it in Slicer's MONAI Label module."
    )
    terminal.out.print("Ctrl-C stops the demo and removes its files.")
