"""Saving, fetching and reopening labels."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, Request, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from renal.measuring import measure_label
from renal.scans import scaled
from renal.server.guard import Role
from renal.server.inputs import (
    Annotator,
    CaseParams,
    Reviewer,
    Scratch,
    TheSite,
    author,
    parse,
    require,
    save_upload,
)
from renal.server.reviews import APPROVAL, REVIEW, Review, check_reviewable, is_edit, record_review
from renal.server.routes import wsi_labels
from renal.store.records import FINAL, Label
from renal_core.errors import GeometryError, LabelError, RenalError, naming
from renal_core.formats.label_files import from_layers, read_label
from renal_core.formats.seg_nrrd import write_seg_nrrd
from renal_core.formats.volumes import write_volume
from renal_core.labels import (
    FLAT,
    coding_named,
    labelled_as,
    names_from_label_info,
    scheme_of,
    standard_name,
)
from renal_core.volume import Volume

router = APIRouter(prefix="/datastore")


class ReviewParams(BaseModel):
    review: Review | None = Field(None, alias="segmentationMeta")


class SaveParams(ReviewParams, CaseParams):
    label_info: Any = None
    labelled: list[str] | None = Field(None, max_length=20)
    """The classes that the annotator looked for, if not just those that the label holds."""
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
    name = author(user, asked.client_id or _editor(asked))
    if wsi_labels.is_annotations(site, scan, label):
        return wsi_labels.save(site, scan, label, params, tag=tag, author=name)
    with site.scans_at_once:
        volume = uploaded_label(
            label,
            asked.label_info,
            site.store.read_scan(scan),
            scratch,
            scan.info.get("SeriesInstanceUID"),
        )
        figures = measure_label(
            scaled(volume, asked.scale), site.store.read_scan(scan),
            person=asked.person | site.person(scan),
        )  # fmt: skip
        saved = site.store.save_label(
            scan, volume, tag=tag, author=name, info=_labelled(asked, volume)
        )
        if asked.review:
            record_review(site.store, saved, asked.review, user)
    kept = {"tag": saved.tag, "version": saved.version, "pending": saved.pending}
    return {"image": scan.id, "label": scan.id, **kept, "measurements": figures}


def _labelled(asked: SaveParams, label: Volume) -> dict[str, list[str]]:
    if not asked.labelled:
        return {}
    names, scheme = {standard_name(name) for name in asked.labelled}, scheme_of(label.modality)
    if unknown := names - scheme.keys():
        raise LabelError(f"unknown structure {min(unknown)!r}; the names are {', '.join(scheme)}")
    return {"labelled": sorted(names)}


def _editor(asked: SaveParams) -> str | None:
    """The Reviewer sends no client_id."""
    return asked.review.approvedBy if asked.review else None


def uploaded_label(
    upload: UploadFile, label_info: Any, scan: Volume, scratch: Path, series_uid: str | None = None
) -> Volume:
    """A label file, or as ``.bin`` the bare bytes of one in the scan's own voxel order."""
    names = names_from_label_info(label_info)
    if not (upload.filename or "").lower().endswith(".bin"):
        with naming(upload.filename):
            path = save_upload(upload, scratch, "label")
            return read_label(path, names, scan=scan, series_uid=series_uid)
    if upload.size not in (scan.array.size, 2 * scan.array.size):
        raise GeometryError(f"got {upload.size} bytes for a scan of {scan.array.size} voxels")
    voxels = np.frombuffer(
        upload.file.read(), np.uint8 if upload.size == scan.array.size else "<u2"
    )
    layer = scan.with_array(voxels.reshape(scan.shape, order="F"))
    return from_layers([(layer, names or coding_named("renal", labelled_as(scan.modality)))], scan)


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
    format: Literal["nii.gz", "seg.nrrd", "png"] | None = None,
) -> FileResponse:
    """NIfTI, PNG or a Slicer segmentation. The Reviewer cannot ask for that, but needs names."""
    scan = site.store.scan(label or image)
    stored = site.store.label(scan, tag, version)
    if site.store.is_slide(scan):
        return wsi_labels.download(site, stored)
    format = format or ("seg.nrrd" if request in site.reviewer_seats else "nii.gz")
    path = site.store.label_path(stored)
    if format == "seg.nrrd":
        path = scratch / "label.seg.nrrd"
        write_seg_nrrd(site.store.read_label(stored), path)
    elif format == "png" or site.store.modality(scan) in FLAT:
        # The picture's scale may have been set since the label was saved.
        path = scratch / f"label.{format}"
        write_volume(site.store.read_label(stored), path)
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
    scan = site.store.scan(label)
    if not site.store.label(scan, tag).file:
        with suppress(RenalError):
            site.store.modality(scan)  # Which names the label will have depends on it.
    return label_info(site.store.label(scan, tag))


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
