"""Segmenting a stored or uploaded scan, and measuring a label."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import Response
from pydantic import BaseModel

from renal import api
from renal.server.guard import User
from renal.server.inputs import Annotator, Scratch, TheSite, parse, save_upload
from renal.server.results import Output, ResultFormat, label_response
from renal.server.routes.info import MEASURE
from renal.server.site import Site
from renal.store.records import DRAFT, FINAL, Scan
from renal_core.errors import NotFoundError, RenalError
from renal_core.formats.volumes import read_volume
from renal_core.measurements.ct import measure_ct
from renal_core.volume import Volume

router = APIRouter(prefix="/infer")


class InferParams(ResultFormat):
    save_label: bool = False
    label_tag: str = DRAFT


class MeasureParams(BaseModel):
    label_tag: str | None = None
    version: int | None = None
    labels: str | None = None


@router.post(f"/{MEASURE}")
def measure(
    site: TheSite,
    _: Annotator,
    scratch: Scratch,
    image: str = "",
    params: Annotated[str, Form()] = "",
    label: UploadFile | None = None,
) -> dict[str, Any]:
    """Measure an uploaded label, or a stored one: by default the final, or else the draft."""
    asked = parse(MeasureParams, params)
    with site.scans_at_once:
        if label:
            return api.measure(save_upload(label, scratch), labels=asked.labels)
        scan = site.store.scan(image)
        tags = [stored.tag for stored in site.store.labels(scan)]
        tag = asked.label_tag or next((tag for tag in (FINAL, DRAFT) if tag in tags), None)
        if tag is None and asked.version is None:
            raise NotFoundError(f"the scan {image!r} has no label to measure")
        stored = site.store.label(scan, tag or FINAL, asked.version)
        source = {
            name: getattr(stored, name) for name in ("tag", "version", "author", "model_version")
        }
        return measure_ct(site.store.read_label(stored)) | {"label": source}


@router.post("/{model}")
def infer(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    model: str,
    image: str = "",
    session_id: str = "",
    output: Output = "all",
    params: Annotated[str, Form()] = "",
    file: UploadFile | None = None,
) -> Response:
    asked, segmenter = parse(InferParams, params), site.segmenter(model)
    with site.scans_at_once:
        scan, volume = requested_scan(site, user, image, session_id, file, scratch)
        result = api.result_of(segmenter(volume), segmenter)
        if asked.save_label and scan:
            site.save_draft(scan, result, asked.label_tag)
        figures = result.measurements | {"label_names": segmenter.model.labels}
        return label_response(result.label, figures, output, asked, scratch)


def requested_scan(
    site: Site, user: User, image: str, session_id: str, file: UploadFile | None, scratch: Path
) -> tuple[Scan | None, Volume]:
    """The voxels that a request means, and their record if they are in the datastore."""
    if session_id:
        return None, read_volume(site.sessions.get(session_id, owner=user.name).image)
    if file:
        return None, read_volume(save_upload(file, scratch))
    if not image:
        raise RenalError("give an image id, a session_id or a file")
    scan = site.store.scan(image)
    return scan, site.store.read_scan(scan)
