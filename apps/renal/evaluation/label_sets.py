"""The two sides of a comparison: a folder of labels, or labels in the datastore."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from renal.label_folders import coding_of, labels_in, only_file
from renal.label_input import noted_beside, read_case
from renal.scans import NO_SCALE, Scale
from renal_core.errors import NotFoundError, UnreadableError
from renal_core.labels import CODED_MODALITIES, CODINGS, coding_named
from renal_core.measurements import Figures
from renal_core.measurements.undrawn import undrawn
from renal_core.volume import Volume

if TYPE_CHECKING:
    from renal.store.datastore import Datastore
    from renal.store.records import Label

#: Takes the modality to assume where nothing says. Gives the label, and whether its modality is
#: still open, as that of bare kidneys is.
type Reader = Callable[[str | None], tuple[Volume, bool]]


@dataclass(frozen=True)
class LabelSet:
    name: str
    readers: dict[str, Reader]
    """By case id."""
    not_drawn: frozenset[str]
    """The structures that its coding, or a model that made it, has no class for."""


def modality_of(codings: Sequence[str | None]) -> str | None:
    """What the codings imply. Ours fits any modality, and BTCV's labels serve for CT and MR."""
    named = {coding.lower() for coding in codings if coding} & {"kits", "chaos"}
    return CODED_MODALITIES[named.pop()][0] if len(named) == 1 else None


def label_set(
    text: str,
    coding: str | None,
    store: Datastore | None,
    *,
    modality: str | None = None,
    scale: Scale = NO_SCALE,
) -> LabelSet:
    """A folder, or with a datastore also ``TAG``, ``TAG:AUTHOR`` or ``:AUTHOR``.

    A ``modality`` says what a folder's labels are, and chooses among the datastore's scans.
    """
    coding_named(coding or "renal", modality)
    is_folder = Path(text).is_dir() and (store is None or "/" in text)
    if is_folder:
        files = labels_in(Path(text), modality)
        readers = {case: partial(_read, paths, coding, scale) for case, paths in files.items()}
        notes = list(_notes(path for paths in files.values() for path in paths))
    elif store:
        labels = _in_store(store, *text.partition(":")[::2], modality)
        readers = {case: partial(_stored, store, label) for case, label in labels.items()}
        notes = [x.info.get("params", {}) for x in labels.values() if x.model_version]
    else:
        raise NotFoundError(f"{text} is not a folder; a tag of the datastore needs --studies")
    if not readers:
        raise NotFoundError(f"found no labels in {text}")
    uncoded = {"tumor", "cyst"} - {*CODINGS[(coding or "renal").lower()].values()}
    return LabelSet(text, dict(readers), frozenset(uncoded).union(*map(undrawn, notes)))


def _notes(paths: Iterable[Path]) -> Iterator[Figures]:
    """A damaged one is left for its own case to report."""
    for path in paths:
        with suppress(UnreadableError):
            yield noted_beside(path)


def _read(
    paths: list[Path], coding: str | None, scale: Scale, otherwise: str | None
) -> tuple[Volume, bool]:
    path = only_file(paths)
    case = read_case(path, coding=coding_of(path, coding), scale=scale, otherwise=otherwise)
    return case.label, case.is_open


def _stored(store: Datastore, label: Label, _otherwise: str | None) -> tuple[Volume, bool]:
    return store.read_label(label), False


def _in_store(store: Datastore, tag: str, author: str, modality: str | None) -> dict[str, Label]:
    """Each scan's latest label that fits and has not been withdrawn."""
    latest: dict[str, Label] = {}
    for scan in store.scans():
        for label in store.history(scan):
            fits = not label.withdrawn and tag in ("", label.tag) and author in ("", label.author)
            if fits and not store.is_slide(scan):
                latest[scan.id] = label
        if modality and scan.id in latest and store.modality(scan) != modality:
            del latest[scan.id]
    return latest
