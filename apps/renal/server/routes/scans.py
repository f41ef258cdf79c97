"""Listing, adding, fetching and removing scans."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from pydantic import RootModel

from renal.server.inputs import Admin, Annotator, Scratch, TheSite, parse, save_upload
from renal.server.reviews import reviewer_order
from renal.server.routes.labels import label_info
from renal.store.records import FINAL
from renal_core.formats.volumes import split_name

router = APIRouter(prefix="/datastore")

Fields = RootModel[dict[str, Any]]


@router.get("")
@router.get("/")
def contents(
    site: TheSite, _: Annotator, output: Literal["stats", "train", "all"] = "stats"
) -> JSONResponse:
    store = site.store
    if output == "stats":
        return JSONResponse(store.status())
    if output == "train":
        finals = store.labels(tag=FINAL)
        return JSONResponse(
            [{"image": x.scan, "label": x.scan, "version": x.version} for x in finals]
        )
    labels = sorted(store.labels(), key=reviewer_order)
    objects: dict[str, Any] = {
        scan.id: {"image": {"ext": split_name(scan.name)[1], "info": scan.info}, "labels": {}}
        for scan in store.scans()
    }
    for label in labels:
        if label.scan in objects:
            objects[label.scan]["labels"][label.tag] = {"ext": ".nii.gz", "info": label_info(label)}
    return JSONResponse({"name": "Renal", "description": "", "objects": objects})


@router.put("/")
@router.put("/image")
def add(
    site: TheSite,
    user: Annotator,
    scratch: Scratch,
    file: UploadFile,
    image: str = "",
    params: Annotated[str, Form()] = "",
) -> dict[str, str]:
    info = parse(Fields, params).root | {"user": user.name}
    scan_id = image or split_name((file.filename or "").rpartition("/")[2])[0]
    with site.scans_at_once:
        return {"image": site.store.add_scan(scan_id, save_upload(file, scratch), info).id}


@router.delete("/")
@router.delete("/image")
def remove(site: TheSite, _: Admin, id: str) -> dict[str, str]:
    site.store.remove_scan(site.store.scan(id))
    return {}


@router.head("/image")
@router.get("/image")
def download(site: TheSite, _: Annotator, image: str) -> FileResponse:
    scan = site.store.scan(image)
    path = site.store.backend.scan_path(scan)
    return FileResponse(path, media_type="application/octet-stream", filename=scan.name)


@router.get("/image/info")
def read_info(site: TheSite, _: Annotator, image: str) -> dict[str, Any]:
    return site.store.scan(image).info


@router.put("/image/info")
def update_info(site: TheSite, _: Annotator, image: str, info: Annotated[str, Form()] = "") -> None:
    site.store.update_scan_info(site.store.scan(image), parse(Fields, info).root)
