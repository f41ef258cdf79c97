"""The live ultrasound page, and choosing what a room shows."""

from pathlib import Path as FilePath
from typing import Annotated, Any, cast

from fastapi import APIRouter, Path, Request, UploadFile
from fastapi.responses import RedirectResponse, Response

from renal.live import sources
from renal.live.broadcast import Broadcast
from renal.live.packets import MAX_TEXT
from renal.server.guard import Role, User
from renal.server.inputs import Annotator, TheSite
from renal.server.pages import Pages
from renal.server.site import Site
from renal_core.errors import ModalityError, NotFoundError, naming
from renal_core.models import US_KIDNEY

router = APIRouter(prefix="/live")

RoomName = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,40}$")]

PAGES = Pages("live")

_LISTED_SCANS = 500


@router.get("", include_in_schema=False)
def to_page(request: Request, _: Annotator) -> Response:
    return RedirectResponse(f"live/?{request.url.query}".rstrip("?"))


@router.get("/", include_in_schema=False)
def page(_: Annotator) -> Response:
    return PAGES.page("page.html")


@router.get("/static/{name}", include_in_schema=False)
async def page_file(request: Request, _: Annotator, name: str) -> Response:
    return await PAGES.file(request, name)


@router.get("/sources")
def available(site: TheSite, _: Annotator) -> dict[str, Any]:
    """Of streams, only the names: an address may hold a password."""
    scans = [scan for scan in site.store.scans() if scan.modality == US_KIDNEY.modality]
    return {
        "streams": list(site.rooms.addresses),
        "scans": [scan.id for scan in scans[:_LISTED_SCANS]],
        "rooms": site.rooms.running(),
    }


@router.post("/rooms/{room}/file")
def play_file(site: TheSite, user: Annotator, room: RoomName, file: UploadFile) -> dict[str, Any]:
    """Play a video, a picture or a DICOM file."""
    name = FilePath(file.filename or "").name[-MAX_TEXT:]
    with site.scans_at_once, naming(name):
        source = sources.uploaded(name, file.file, site.workspace)
    return start(site, room, source, user).state


@router.post("/rooms/{room}/scan")
def play_scan(site: TheSite, user: Annotator, room: RoomName, image: str) -> dict[str, Any]:
    """Play a case of the datastore."""
    scan = site.store.scan(image)
    with site.scans_at_once:
        if (modality := site.store.modality(scan)) != US_KIDNEY.modality:
            raise ModalityError(f"the scan {image!r} is {modality}, and not ultrasound")
        subject = str(scan.info.get("PatientID") or "")[:MAX_TEXT] or None
        source = sources.stored(scan.id, subject, site.store.read_scan(scan, keep=False))
    return start(site, room, source, user).state


@router.post("/rooms/{room}/stream")
def play_stream(site: TheSite, user: Annotator, room: RoomName, name: str) -> dict[str, Any]:
    """Show one of the sources that the administrator has named."""
    if name not in site.rooms.addresses:
        raise NotFoundError("there is no source of that name in the setting live_sources")
    return start(site, room, sources.streamed(name, site.rooms.addresses[name]), user).state


@router.delete("/rooms/{room}/source")
def stop(site: TheSite, user: Annotator, room: RoomName) -> dict[str, str]:
    """Only an administrator may stop another user's source."""
    site.rooms.stop(room, None if user.role >= Role.admin else user.name)
    return {}


@router.get("/rooms/{room}/frame")
def clip_frame(site: TheSite, _: Annotator, room: RoomName, source: str, frame: int) -> Response:
    packet = site.rooms.clip_packet(room, source, frame)
    return Response(packet, media_type="application/octet-stream")


def start(site: Site, room: str, source: sources.Source, user: User) -> Broadcast:
    from renal_infers.ultrasound import UsSegmenter

    segmenter = cast(UsSegmenter, site.segmenter(US_KIDNEY.name))
    return site.rooms.start(room, source, user.name, segmenter)
