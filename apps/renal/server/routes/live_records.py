"""What is kept of a live exam: measurements, and frames to label."""

import hashlib
from typing import Annotated, Any

from fastapi import APIRouter, Form, Path, Query, UploadFile
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from renal.live.packets import MAX_PACKET_BYTES, GivenScale, Text, unpack
from renal.live.records import RECORD_ID, Exam, Shown
from renal.server.guard import Role
from renal.server.inputs import Annotator, TheSite, parse, require
from renal.server.routes.live import PAGES
from renal_core.errors import NotFoundError
from renal_core.measurements.ultrasound import View
from renal_core.models import US_KIDNEY
from renal_core.pictures import picture

router = APIRouter(prefix="/live")

RecordId = Annotated[str, Path(pattern=RECORD_ID)]
Version = Annotated[int | None, Query(ge=1, le=1_000_000)]


class CaseParams(BaseModel):
    subject: Text = ""
    mm_per_px: GivenScale | None = None


@router.post("/records")
def save(
    site: TheSite,
    user: Annotator,
    params: Annotated[str, Form()],
    coronal: UploadFile | None = None,
    transverse: UploadFile | None = None,
) -> dict[str, Any]:
    """Each file is a frame as the viewer got it. Correcting another's record takes a reviewer."""
    exam = parse(Exam, params)
    if exam.id and site.records.read(exam.id, 1)["author"] != user.name:
        require(user, Role.reviewer)
    files: dict[View, UploadFile | None] = {"coronal": coronal, "transverse": transverse}
    packets = {view: _packet(file) for view, file in files.items() if file}
    return site.records.save(exam, packets, user.name)


@router.get("/records")
def newest(
    site: TheSite, _: Annotator, count: Annotated[int, Query(ge=1)] = 50
) -> list[dict[str, Any]]:
    return site.records.newest(count)


@router.get("/records/{key}")
def read(site: TheSite, _: Annotator, key: RecordId, version: Version = None) -> dict[str, Any]:
    return site.records.read(key, version)


@router.get("/records/{key}/page", include_in_schema=False)
def page(site: TheSite, _: Annotator, key: RecordId, version: Version = None) -> Response:
    record = site.records.read(key, version)
    return PAGES.page("record.html", record=record, versions=site.records.versions(key))


@router.get("/records/{key}/frame")
def frame(
    site: TheSite, _: Annotator, key: RecordId, view: View, version: Version = None
) -> Response:
    record = site.records.read(key, version)
    if not record["views"][view]:
        raise NotFoundError(f"the record has no {view} view")
    return FileResponse(site.records.frame_path(key, record["version"], view))


@router.post("/cases")
def add_case(
    site: TheSite, user: Annotator, frame: UploadFile, params: Annotated[str, Form()] = ""
) -> dict[str, str]:
    """Put a frame in the datastore, to be labelled. At one scale, it is only ever one case."""
    asked, (shown, sent) = parse(CaseParams, params), unpack(_packet(frame), Shown)
    volume = picture(sent.pixels[None], asked.mm_per_px or sent.mm_per_px, US_KIDNEY.modality)
    key = f"us_{hashlib.sha256(sent.pixels.tobytes() + volume.affine.tobytes()).hexdigest()[:12]}"
    # Frames of one patient, or else of one source, stay on one side of the validation split.
    subject = asked.subject.strip() or shown.subject
    info = {"PatientID": subject} if subject else {"group": shown.source or key}
    return {"image": site.store.add_case(key, volume, info | {"user": user.name}).id}


def _packet(file: UploadFile) -> bytes:
    return file.file.read(MAX_PACKET_BYTES + 1)
