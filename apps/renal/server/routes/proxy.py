"""The few DICOMweb reads that the viewer makes, relayed with the server's own credentials."""

import re
from collections.abc import AsyncIterator
from functools import cache

import httpx
from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse

from renal.server.inputs import Annotator, TheSite
from renal.store.archive import Archive
from renal.store.dicomweb import DicomWeb
from renal_core.errors import NotFoundError, UnavailableError

router = APIRouter()

_UID = r"[0-9A-Za-z][0-9A-Za-z.-]{0,127}"
_ALLOWED = re.compile(
    rf"studies/{_UID}/series(/{_UID}/(metadata|instances/{_UID}/frames/[0-9]{{1,6}}))?"
)

#: Whatever the archive sends, it cannot act as a page of ours.
_POLICY = {"Content-Security-Policy": "default-src 'none'; sandbox"}


@router.get("/proxy/dicom/{path:path}")
async def relay(request: Request, site: TheSite, _: Annotator, path: str) -> Response:
    """Of the request's headers only Accept goes on, and of the answer's only Content-Type."""
    archive = site.store.backend
    if not isinstance(archive, Archive):
        raise NotFoundError("this server works on a folder, so there is no archive to read")
    if not _ALLOWED.fullmatch(path):
        raise NotFoundError("only a study's series, their metadata and their frames are relayed")
    client = _client(archive.web)
    asked = client.build_request(
        "GET",
        path,
        params=tuple(request.query_params.multi_items()),
        headers=[(name, value) for name, value in request.headers.raw if name == b"accept"],
    )
    with archive.web.reaching():
        answer = await client.send(asked, stream=True)
    if not answer.is_success:
        await answer.aclose()
        # Passed on, the archive's 401 would look as if the user had been logged out here.
        kind = NotFoundError if answer.status_code == 404 else UnavailableError
        raise kind(f"the archive answered {answer.status_code}")
    headers = _POLICY | {"Content-Type": answer.headers.get("content-type", "text/plain")}
    return StreamingResponse(_body(answer), answer.status_code, headers)


@cache
def _client(web: DicomWeb) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=web.url, **web.options)


async def _body(answer: httpx.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in answer.aiter_bytes():
            yield chunk
    finally:
        await answer.aclose()
