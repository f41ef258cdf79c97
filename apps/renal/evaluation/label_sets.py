"""The two sides of a comparison: a folder of labels, or labels in the datastore."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from renal_core.errors import NotFoundError, RenalError, UnavailableError
from renal_core.formats.label_files import read_label
from renal_core.formats.volumes import split_name
from renal_core.labels import CODINGS, coding_named
from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal.store.datastore import Datastore
    from renal.store.records import Label


@dataclass(frozen=True)
class LabelSet:
    name: str
    readers: dict[str, Callable[[], Volume]]
    """By case id."""
    has_lesions: bool
    """False for a coding in which lesions count as kidney."""


def synced_store(studies: str, workspace: Path | None, coding: str | None) -> Datastore:
    from renal.settings import Settings
    from renal.store.datastore import open_datastore

    store = open_datastore(Settings.given(studies=studies, workspace=workspace, labels=coding))
    store.sync()
    if store.problem:
        raise UnavailableError(store.problem)
    return store


def label_set(text: str, coding: str | None, store: Datastore | None) -> LabelSet:
    """A folder, or with a datastore also ``TAG``, ``TAG:AUTHOR`` or ``:AUTHOR``."""
    names = coding_named(coding) if coding else None
    is_folder = Path(text).is_dir() and (store is None or "/" in text)
    if is_folder:
        readers = _in_folder(Path(text), names)
    elif store:
        readers = _in_store(store, *text.partition(":")[::2])
    else:
        raise NotFoundError(f"{text} is not a folder; a tag of the datastore needs --studies")
    if not readers:
        raise NotFoundError(f"found no labels in {text}")
    return LabelSet(text, readers, "tumor" in (names or CODINGS["renal"]).values())


def _in_folder(folder: Path, names: dict[int, str] | None) -> dict[str, Callable[[], Volume]]:
    """A study folder stands for its ``labels/final``."""
    if (folder / "labels" / "final").is_dir():
        folder = folder / "labels" / "final"
    files = defaultdict(list)
    for path in sorted(folder.iterdir()):
        case, suffix = split_name(path.name)
        if suffix and not case.startswith("."):
            files[case].append(path)
    return {case: partial(_read, paths, names) for case, paths in files.items()}


def _read(paths: list[Path], names: dict[int, str] | None) -> Volume:
    if len(paths) > 1:
        raise RenalError(f"{' and '.join(path.name for path in paths)} are the same case")
    return read_label(paths[0], names)


def _in_store(store: Datastore, tag: str, author: str) -> dict[str, Callable[[], Volume]]:
    """Each scan's latest label that fits and has not been withdrawn."""
    latest: dict[str, Label] = {}
    for scan in store.scans():
        for label in store.history(scan):
            if not label.withdrawn and tag in ("", label.tag) and author in ("", label.author):
                latest[scan.id] = label
    return {case: partial(store.read_label, label) for case, label in latest.items()}
