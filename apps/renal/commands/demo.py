"""``renal demo``."""

import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from renal import terminal
from renal.commands import options

if TYPE_CHECKING:
    from renal_core.volume import Volume

_PEOPLE: dict[str, dict[str, Any]] = {"phantom_mr_polycystic": {"age": 40, "height": 1.75}}


def demo(
    port: options.Port = 8000,
    serve: Annotated[bool, typer.Option(help="Keep serving after printing.")] = True,
) -> None:
    """Generate CT, MR, ultrasound and a biopsy, print their measurements, and serve them.

    CT and MR are served from a private Orthanc if one is installed, and else from a folder.
    """
    from renal import api, orthanc
    from renal.server.run import run
    from renal.settings import Settings
    from renal.store.datastore import open_datastore
    from renal_core.labels import FLAT

    scans, cases = {}, {}
    with terminal.progress_bar() as bar:
        for name, generate in bar.track(_generators().items(), description="Generating"):
            scans[name] = generate()
            cases[name] = api.segment(scans[name], **_PEOPLE.get(name, {})).measurements
    terminal.out.print("These are generated phantoms, not patients.\n")
    terminal.print_measurements(*next(iter(cases.items())))
    terminal.print_summary(cases)
    if not serve:
        return
    # So that being stopped with SIGTERM also stops Orthanc and removes the files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    holding = _in_orthanc if orthanc.is_installed() else _in_folder
    volumes = {name: scan for name, scan in scans.items() if scan.modality not in FLAT}
    with (
        tempfile.TemporaryDirectory(prefix="renal-demo-") as folder,
        holding(volumes, Path(folder, "studies")) as studies,
    ):
        settings = Settings.given(studies=studies, workspace=Path(folder, "workspace"))
        store = open_datastore(settings)
        store.sync()
        for name in scans.keys() - volumes.keys():
            store.add_case(name, scans[name], {})
        for scan in store.scans():
            store.update_scan_info(scan, _PEOPLE.get(scan.info.get("PatientID", scan.id), {}))
        run(settings, "127.0.0.1", port, partial(_say_what_to_open, archive=settings.is_archive))


def _generators() -> dict[str, Callable[[], Volume]]:
    from renal_core.biopsy_phantom import biopsy_phantom
    from renal_core.mr_phantom import mr_phantom
    from renal_core.phantom import DEMO_PHANTOMS, Phantom
    from renal_core.pictures import picture
    from renal_core.us_phantom import us_phantom

    def ct(phantom: Phantom) -> Volume:
        return phantom.render()[0]

    def ultrasound(view: Literal["coronal", "transverse"]) -> Volume:
        frame, _, mm = us_phantom(view)
        return picture(frame[None], (mm, mm), "US")

    return {name: partial(ct, phantom) for name, phantom in DEMO_PHANTOMS.items()} | {
        "phantom_mr_polycystic": lambda: mr_phantom(polycystic=True, coronal=True)[0],
        "phantom_us_coronal": partial(ultrasound, "coronal"),
        "phantom_us_transverse": partial(ultrasound, "transverse"),
        "phantom_biopsy": lambda: picture(biopsy_phantom(768, 1024)[0][None], (1e-3, 1e-3), "SM"),
    }


@contextmanager
def _in_orthanc(scans: dict[str, Volume], folder: Path) -> Iterator[str]:
    from renal.orthanc import private_orthanc
    from renal_core.formats.ct_series import ct_series

    with private_orthanc(folder) as archive:
        for name, scan in scans.items():
            archive.upload(ct_series(scan, name))
        yield archive.dicomweb_url


@contextmanager
def _in_folder(scans: dict[str, Volume], folder: Path) -> Iterator[str]:
    from renal_core.formats.volumes import write_volume

    for name, scan in scans.items():
        write_volume(scan, folder / f"{name}.nii.gz")
    yield str(folder)


def _say_what_to_open(address: str, *, archive: bool) -> None:
    say = terminal.out.print
    say(f"\nOpen {address} in a browser, or enter it in Slicer's MONAI Label module.")
    if archive:
        say("CT and MR are in a private Orthanc.")
    say("Ctrl-C stops the demo and removes its files.")
