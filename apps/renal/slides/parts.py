"""Keeps the tiles that training learns from in step with the annotations of whole slides.

A slide's annotations are saved first and cut afterwards, so a crash in between loses nothing.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from renal.slides.places import parts_of
from renal.store.catalog import Catalog
from renal.store.datastore import CURRENT, Datastore
from renal.store.folder import Folder
from renal.store.records import FINAL, Label, Scan
from renal_core.errors import NotFoundError, RenalError, UnavailableError

_IN_FOLDERS = (".xml", ".geojson")


def catch_up(store: Datastore) -> dict[str, str]:
    """Returns why the annotations of any scan cannot be used. Cheap if nothing has changed."""
    with FileLock(store.workspace.path / "annotations.lock"):
        return dict(_take_in(store)) | dict(_cut(store))


def _take_in(store: Datastore) -> Iterator[tuple[str, str]]:
    """Annotations in the folder's ``labels/final``, unless the scan has been labelled since."""
    if not isinstance(store.backend, Folder):
        return
    catalog, folder = Catalog(store.workspace, "annotation_files"), store.backend.path / "labels"
    seen = catalog.everything()
    for path in sorted(x for end in _IN_FOLDERS for x in (folder / FINAL).glob(f"*{end}")):
        with suppress(NotFoundError, FileNotFoundError):
            scan, status = store.scan(path.stem), path.stat()
            state = [status.st_size, status.st_mtime_ns, scan.fingerprint, store.scale.um_per_px]
            facts = seen.get(path.name, {})
            if facts.get("state") != state:
                # What was taken in once is not taken again, so that withdrawing it lasts.
                done = facts.get("state", ())[:2] == state[:2] and not facts["problem"]
                facts = {"state": state, "problem": None if done else _take(store, scan, path)}
                catalog.update({path.name: facts})
            if facts["problem"]:
                yield scan.id, f"labels/{FINAL}/{path.name}: {facts['problem']}"


def _take(store: Datastore, scan: Scan, path: Path) -> str | None:
    from renal.slides.submissions import submit
    from renal_core.formats.annotations import MAX_BYTES

    if any(label.time > path.stat().st_mtime for label in store.labels(scan, tag=FINAL)):
        return None
    try:
        with path.open("rb") as file:
            submit(store, scan, file.read(MAX_BYTES + 1), tag=FINAL, author="unknown")
    except (RenalError, PermissionError) as error:
        return str(error)
    return None


def _cut(store: Datastore) -> Iterator[tuple[str, str]]:
    catalog = Catalog(store.workspace, "annotation_parts")
    cut = catalog.everything()
    rows = store.workspace.rows(
        f"SELECT * FROM labels WHERE tag = '{FINAL}' AND file = json_extract(info, '$.annotations')"
        f" AND json_extract(info, '$.segmentationMeta.status') IS NOT 'flagged' AND {CURRENT}"
    )
    finals = {row["scan"]: Label.from_row(row) for row in rows}
    for slide in cut.keys() - finals.keys():
        _remove_parts(store, slide)
        catalog.update({slide: None})
    for slide, final in finals.items():
        facts = cut.get(slide, {})
        if facts.get("version") != final.version:
            catalog.update({slide: {}})
            try:
                facts = {"version": final.version, "problem": _replace_parts(store, final)}
            except NotFoundError, UnavailableError:  # The slide may come back.
                continue
            catalog.update({slide: facts})
        if facts["problem"]:
            yield slide, facts["problem"]


def _replace_parts(store: Datastore, final: Label) -> str | None:
    from renal.slides.cases import cut_parts
    from renal_core.formats.annotations import read_annotations

    _remove_parts(store, final.scan)
    slide, data = store.scan(final.scan), annotations_path(store, final).read_bytes()
    try:
        cut_parts(store, slide, final, read_annotations(data, final.info.get("meanings")))
    except UnavailableError:
        raise
    except RenalError as error:
        return str(error)
    return None


def _remove_parts(store: Datastore, slide: str) -> None:
    for part in parts_of(store, slide):
        store.remove_scan(store.scan(part))


def annotations_path(store: Datastore, label: Label) -> Path:
    """The file that a label was submitted as."""
    if "annotations" not in label.info:
        raise NotFoundError("that label was not submitted as annotations")
    return store.workspace.path / "labels" / Path(label.info["annotations"]).name
