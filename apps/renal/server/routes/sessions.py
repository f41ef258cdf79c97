"""Scans uploaded for a while: one file, or the files of a DICOM series."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from renal.server.inputs import Annotator, Scratch, TheSite, upload_suffix
from renal.server.sessions import MAX_SECONDS, Session
from renal.server.uploads import receive_files
from renal_core.errors import RenalError
from renal_core.formats.volumes import CASE_SUFFIXES, split_name

router = APIRouter(prefix="/session")


@router.put("/")
async def create(
    request: Request,
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    expiry: Annotated[int, Query(ge=0, le=MAX_SECONDS)] = 0,
) -> dict[str, Any]:
    image = scratch / "series"
    await run_in_threadpool(image.mkdir)
    (first, name), *others = (await receive_files(request, image)).items()
    if not others and split_name(name, CASE_SUFFIXES)[1]:
        image = await run_in_threadpool(first.rename, scratch / f"image{upload_suffix(name)}")
    session = await run_in_threadpool(site.sessions.add, image, owner=user.name, seconds=expiry)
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
