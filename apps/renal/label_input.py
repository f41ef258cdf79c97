"""Reading labels for commands that take several files, where an error must say which."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from renal_core.errors import RenalError
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import read_volume
from renal_core.labels import coding_named
from renal_core.volume import Volume


@contextmanager
def naming(subject: object) -> Iterator[None]:
    try:
        yield
    except RenalError as error:
        raise type(error)(f"{subject}: {error}") from error


def read_label_and_scan(
    label: Path, coding: str | None, image: Path | None = None
) -> tuple[Volume, Volume | None]:
    names = coding_named(coding) if coding else None
    with naming(image):
        scan = read_volume(image) if image else None
    with naming(label):
        return read_label(label, names, scan=scan), scan
