"""``renal demo``."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options

if TYPE_CHECKING:
    from renal_core.volume import Volume


def demo(
    port: options.Port = 8000,
    serve: Annotated[bool, typer.Option(help="Keep serving after printing.")] = True,
) -> None:
    """Generate abdominal phantoms, print their measurements, and serve them.

    They are served from a private Orthanc if one is installed, and else from a folder.
    """
    from renal import api, orthanc
    from renal.server.run import run
    from renal.settings import Settings
    from renal_core.phantom import DEMO_PHANTOMS

    scans, cases = {}, {}
    with terminal.progress_bar() as bar:
        for name, phantom in bar.track(DEMO_PHANTOMS.items(), description="Generating"):
            scans[name], _ = phantom.render()
            cases[name] = api.segment(scans[name]).measurements
    terminal.out.print("These are generated phantoms, not patients.\n")
    terminal.print_measurements(*next(iter(cases.items())))
    terminal.print_summary(cases)
    if not serve:
        return
    # So that being stopped with SIGTERM also stops Orthanc and removes the files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    holding = _in_orthanc if orthanc.is_installed() else _in_folder
    with (
        tempfile.TemporaryDirectory(prefix="renal-demo-") as folder,
        holding(scans, Path(folder, "studies")) as studies,
    ):
        settings = Settings.given(studies=studies, workspace=Path(folder, "workspace"))
        run(settings, "127.0.0.1", port, partial(_say_what_to_open, archive=settings.is_archive))


@contextmanager
def _in_orthanc(scans: "dict[str, Volume]", folder: Path) -> Iterator[str]:
    from renal.orthanc import private_orthanc
    from renal_core.formats.ct_series import ct_series

    with private_orthanc(folder) as archive:
        for name, scan in scans.items():
            archive.upload(ct_series(scan, name))
        yield archive.dicomweb_url


@contextmanager
def _in_folder(scans: "dict[str, Volume]", folder: Path) -> Iterator[str]:
    from renal_core.formats.volumes import write_volume

    for name, scan in scans.items():
        write_volume(scan, folder / f"{name}.nii.gz")
    yield str(folder)


def _say_what_to_open(address: str, *, archive: bool) -> None:
    say = terminal.out.print
    say(f"\nOpen {address} in a browser, or enter it in Slicer's MONAI Label module.")
    if archive:
        say("The phantoms are in a private Orthanc, so they can be corrected in the browser.")
    else:
        say("To correct labels in the browser, install orthanc and orthanc-dicomweb.")
    say("Ctrl-C stops the demo and removes its files.")
