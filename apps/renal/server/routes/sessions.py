"""Scans uploaded for a while: one volume file, or the files of a DICOM series."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, UploadFile
from fastapi.responses import FileResponse

from renal.server.inputs import Annotator, Scratch, TheSite, copy_upload, save_upload
from renal.server.sessions import MAX_SECONDS, Session
from renal_core.errors import RenalError
from renal_core.formats.volumes import split_name

router = APIRouter(prefix="/session")


@router.put("/")
def create(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    files: list[UploadFile],
    expiry: Annotated[int, Query(ge=0, le=MAX_SECONDS)] = 0,
) -> dict[str, Any]:
    if len(files) == 1 and split_name(files[0].filename or "")[1]:
        image = save_upload(files[0], scratch, "image")
    else:
        image = scratch / "series"
        image.mkdir()
        for number, file in enumerate(files):
            copy_upload(file, image / f"{number}.dcm")
    session = site.sessions.add(image, owner=user.name, seconds=expiry)
    return {"session_id": session.id, "session_info": _describe(session)}


@router.get("/{session_id}")
def read(site: TheSite, user: Annotator, session_id: str, image: bool = False) -> Any:
    session = site.sessions.get(session_id, owner=user.name)
    if image and session.image.is_dir():
        raise RenalError("this session holds a DICOM series, which is not one file")
    return FileResponse(session.image, filename=session.image.name) if image else _describe(session)


@router.delete("/{session_id}")
def remove(site: TheSite, user: Annotator, session_id: str) -> dict[str, Any]:
    session = site.sessions.get(session_id, owner=user.name)
    site.sessions.remove(session)
    return _describe(session)


def _describe(session: Session) -> dict[str, Any]:
    return {
        "name": session.id,
        "image": session.image.name,
        "expiry": session.seconds,
        "create_ts": int(session.created),
        "last_access_ts": int(session.used),
    }
