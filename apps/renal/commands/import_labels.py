"""``renal import``."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal import terminal
from renal.commands import options
from renal_core.errors import ConflictError, NotFoundError, RenalError

if TYPE_CHECKING:
    from renal.store.datastore import Datastore
    from renal.store.records import Scan

#: nnU-Net ends a scan's name with its channel, and not the label's.
_FIRST_CHANNEL = "_0000"


def import_labels(
    folder: Annotated[
        Path,
        typer.Argument(help="Labels, each named as its scan.", exists=True, file_okay=False),
    ],
    studies: options.Studies,
    labels: Annotated[
        str, typer.Option(help="What the labels' values mean: renal, kits, btcv or chaos.")
    ],
    author: Annotated[str, typer.Option(help="Who made them.")] = "imported",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also for scans that have another final label.")
    ] = False,
    workspace: options.Workspace = None,
) -> None:
    """Check existing labels against a study's scans, and save them as its final labels."""
    from renal.batch import FAILURES
    from renal.label_folders import labels_in, only_file
    from renal.settings import Settings
    from renal.store.synced import synced_datastore
    from renal_core.labels import coding_named

    coding_named(labels)
    if not (files := labels_in(folder)):
        raise NotFoundError(f"found no labels in {folder}")
    store = synced_datastore(Settings.given(studies=studies, workspace=workspace))
    counts = Counter[str]()
    scans = {scan.id: scan for scan in store.scans()}
    with terminal.progress_bar() as bar:
        for name, paths in bar.track(files.items(), description="Importing"):
            try:
                if not (scan := scans.get(name) or scans.get(name + _FIRST_CHANNEL)):
                    raise NotFoundError("the study has no scan of this name")
                is_new = _save(store, scan, only_file(paths), labels, author, overwrite)
                counts["imported" if is_new else "already there"] += 1
            except FAILURES as error:
                terminal.print_error(f"{paths[0]}: {str(error) or 'out of memory'}")
                counts["refused"] += 1
    store.sync()
    status = store.status()
    outcome = ", ".join(f"{count} {what}" for what, count in counts.items())
    terminal.out.print(f"{outcome}. {status['completed']} of {status['total']} scans are labelled.")
    if status["problem"]:
        terminal.print_warning(status["problem"])
    if counts["refused"]:
        raise typer.Exit(1)


def _save(
    store: Datastore, scan: Scan, path: Path, coding: str, author: str, overwrite: bool
) -> bool:
    """False if the scan has this very label already."""
    import numpy as np

    from renal.label_folders import coding_of
    from renal.store.records import FINAL
    from renal_core.formats.label_files import read_label

    label = read_label(path, coding_of(path, coding), scan=store.read_scan(scan, keep=False))
    for present in store.labels(scan, tag=FINAL):
        with suppress(RenalError):  # What cannot be read is not the same.
            if np.array_equal(store.read_label(present).array, label.array):
                return False
        if not overwrite:
            raise ConflictError("its scan has another final label; pass --overwrite to replace it")
    store.save_label(scan, label, tag=FINAL, author=author, info={})
    return True
