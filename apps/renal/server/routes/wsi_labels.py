"""What the datastore's routes do with QuPath's patches, and with annotations."""

from pathlib import Path
from typing import Any

from fastapi import UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel

from renal.server.inputs import parse
from renal.server.site import Site
from renal.slides.parts import annotations_path, catch_up
from renal.slides.places import place_of, split_scale
from renal.store.records import Label, Scan
from renal_core.errors import naming


class AnnotationParams(BaseModel):
    classes: dict[str, str] | None = None
    """Our name for any name of the file's own."""


def is_patch(image: str, file: UploadFile) -> bool:
    named = place_of(image) or split_scale(image)[1]
    return bool(named) and (file.filename or "").lower().endswith((".png", ".jpg", ".jpeg"))


def add_patch(site: Site, image: str, file: Path) -> Scan:
    from renal.slides import cases

    with site.scans_at_once:
        return cases.add_patch(site.store, image, file)


def is_annotations(site: Site, scan: Scan, label: UploadFile) -> bool:
    """A whole slide takes nothing else."""
    named = (label.filename or "").lower().endswith((".xml", ".geojson", ".json"))
    return named or site.store.is_slide(scan)


def save(
    site: Site, scan: Scan, label: UploadFile, params: str, *, tag: str, author: str
) -> dict[str, Any]:
    from renal.slides.submissions import submit
    from renal_core.formats.annotations import MAX_BYTES

    meanings = parse(AnnotationParams, params).classes
    with site.scans_at_once, naming(label.filename):
        data = label.file.read(MAX_BYTES + 1)
        saved, figures = submit(site.store, scan, data, tag=tag, author=author, meanings=meanings)
        problem = catch_up(site.store).get(saved.scan) if site.store.is_slide(scan) else None
    kept = {"tag": saved.tag, "version": saved.version, "pending": saved.pending}
    return {
        "image": saved.scan,
        "label": saved.scan,
        **kept,
        "problem": problem,
        "measurements": figures,
    }


def download(site: Site, label: Label) -> FileResponse:
    """The annotations, byte for byte as they were submitted."""
    path = annotations_path(site.store, label)
    return FileResponse(
        path, media_type="application/octet-stream", filename=label.scan + path.suffix
    )
