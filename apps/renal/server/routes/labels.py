"""Saving, fetching and reopening labels."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from renal.server.guard import Role
from renal.server.inputs import (
    Annotator,
    Reviewer,
    Scratch,
    TheSite,
    author,
    parse,
    require,
    save_upload,
)
from renal.server.reviews import APPROVAL, REVIEW, Review, check_reviewable, is_edit, record_review
from renal.store.records import FINAL, Label
from renal_core.errors import GeometryError
from renal_core.formats.label_files import from_layers, read_label
from renal_core.formats.seg_nrrd import write_seg_nrrd
from renal_core.labels import CODINGS, names_from_label_info
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume

router = APIRouter(prefix="/datastore")


class ReviewParams(BaseModel):
    review: Review | None = Field(None, alias="segmentationMeta")


class SaveParams(ReviewParams):
    label_info: Any = None
    client_id: str | None = Field(None, max_length=200)


@router.put("/label")
def save(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    image: str,
    label: UploadFile,
    tag: str = FINAL,
    params: Annotated[str, Form()] = "",
) -> dict[str, Any]:
    """Check a label, map it by name, and answer with its measurements once it is durable."""
    asked, scan, tag = parse(SaveParams, params), site.store.scan(image), tag or FINAL
    if asked.review or is_edit(tag):
        require(user, Role.reviewer)
        check_reviewable(tag)
    with site.scans_at_once:
        volume = uploaded_label(
            label,
            asked.label_info,
            site.store.read_scan(scan),
            scratch,
            scan.info.get("SeriesInstanceUID"),
        )
        figures = measure_ct(volume, site.store.read_scan(scan))
        saved = site.store.save_label(
            scan, volume, tag=tag, author=author(user, asked.client_id or _editor(asked)), info={}
        )
        if asked.review:
            record_review(site.store, saved, asked.review, user)
    kept = {"tag": saved.tag, "version": saved.version, "pending": saved.pending}
    return {"image": scan.id, "label": scan.id, **kept, "measurements": figures}


def _editor(asked: SaveParams) -> str | None:
    """The Reviewer sends no client_id."""
    return asked.review.approvedBy if asked.review else None


def uploaded_label(
    upload: UploadFile, label_info: Any, scan: Volume, scratch: Path, series_uid: str | None = None
) -> Volume:
    """A label file, or as ``.bin`` the bare bytes of one in the scan's own voxel order."""
    names = names_from_label_info(label_info)
    if not (upload.filename or "").lower().endswith(".bin"):
        return read_label(
            save_upload(upload, scratch, "label"), names, scan=scan, series_uid=series_uid
        )
    if upload.size not in (scan.array.size, 2 * scan.array.size):
        raise GeometryError(f"got {upload.size} bytes for a scan of {scan.array.size} voxels")
    voxels = np.frombuffer(
        upload.file.read(), np.uint8 if upload.size == scan.array.size else "<u2"
    )
    layer = scan.with_array(voxels.reshape(scan.shape, order="F"))
    return from_layers([(layer, names or CODINGS["renal"])], scan=scan)


@router.head("/label")
@router.get("/label")
def download(
    site: TheSite,
    _: Annotator,
    scratch: Scratch,
    request: Request,
    label: str = "",
    image: str = "",
    tag: str = FINAL,
    version: int | None = None,
    format: Literal["nii.gz", "seg.nrrd"] | None = None,
) -> FileResponse:
    """NIfTI, or a Slicer segmentation. The Reviewer cannot ask for one, but needs the names."""
    scan = site.store.scan(label or image)
    stored = site.store.label(scan, tag, version)
    format = format or ("seg.nrrd" if request in site.reviewer_seats else "nii.gz")
    path = site.store.label_path(stored)
    if format == "seg.nrrd":
        path = scratch / "label.seg.nrrd"
        write_seg_nrrd(site.store.read_label(stored), path)
    return FileResponse(path, media_type="application/octet-stream", filename=f"{scan.id}.{format}")


@router.delete("/label")
def withdraw(site: TheSite, _: Reviewer, id: str, tag: str) -> dict[str, str]:
    """Withdrawing the final label reopens the case. No version is deleted."""
    scan = site.store.scan(id)
    site.store.withdraw(scan, site.store.label(scan, tag).tag)
    return {}


@router.get("/label/history")
def history(site: TheSite, _: Annotator, label: str) -> list[dict[str, Any]]:
    hidden = ("file", "info", "reference")
    return [
        {name: value for name, value in asdict(version).items() if name not in hidden}
        | {"review": version.info.get(REVIEW), "approval": version.info.get(APPROVAL)}
        for version in site.store.history(site.store.scan(label))
    ]


@router.get("/label/info")
def read_info(site: TheSite, _: Annotator, label: str, tag: str = FINAL) -> dict[str, Any]:
    return label_info(site.store.label(site.store.scan(label), tag))


@router.put("/label/info")
@router.put("/updatelabelinfo")
def update_info(
    site: TheSite,
    user: Reviewer,
    label: str,
    tag: str = FINAL,
    info: Annotated[str, Form()] = "",
    params: Annotated[str, Form()] = "",
) -> None:
    stored = site.store.label(site.store.scan(label), tag)
    if review := parse(ReviewParams, info or params).review:
        record_review(site.store, stored, review, user)


def label_info(label: Label) -> dict[str, Any]:
    # Without a review to go by, the Reviewer opens the tag that it showed for the last scan.
    blank = {REVIEW: Review().model_dump()} if label.tag == FINAL else {}
    return (
        blank
        | label.info
        | {
            # The Reviewer saves its download under this name, and Slicer goes by the suffix.
            "name": f"{label.scan}.seg.nrrd",
            "ts": int(label.time),
            "client_id": label.author,
            "version": label.version,
            "model_version": label.model_version,
            "pending": label.pending,
            "problem": label.problem,
        }
    )
