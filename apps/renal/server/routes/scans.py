"""Listing, adding, fetching and removing scans."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from pydantic import RootModel

from renal.scans import NO_SCALE
from renal.server.inputs import Admin, Annotator, Scratch, TheSite, parse, save_upload
from renal.server.reviews import reviewer_order
from renal.server.routes import wsi_labels
from renal.server.routes.labels import label_info
from renal.store.datastore import Datastore
from renal.store.records import FINAL, Scan
from renal_core.errors import naming
from renal_core.formats.picture_files import is_turned
from renal_core.formats.volumes import CASE_SUFFIXES, split_name, write_volume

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
        scan.id: {
            "image": {"ext": info["name"][len(scan.id) :].lower(), "info": info},
            "labels": {},
        }
        for scan in store.scans()
        for info in [scan_info(store, scan)]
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
    scan_id = (
        image or split_name((file.filename or "").rpartition("/")[2], (*CASE_SUFFIXES, ".dcm"))[0]
    )
    if wsi_labels.is_patch(scan_id, file):
        return {"image": wsi_labels.add_patch(site, scan_id, save_upload(file, scratch)).id}
    with site.scans_at_once, naming(file.filename):
        return {"image": site.store.add_scan(scan_id, save_upload(file, scratch), info).id}


@router.delete("/")
@router.delete("/image")
def remove(site: TheSite, _: Admin, id: str) -> dict[str, str]:
    site.store.remove_scan(site.store.scan(id))
    return {}


@router.head("/image")
@router.get("/image")
def download(
    site: TheSite, _: Annotator, scratch: Scratch, image: str, original: bool = False
) -> FileResponse:
    """Under the ``name`` in its info, unless the ``original`` file is asked for."""
    scan = site.store.scan(image)
    path = site.store.scan_path(scan)
    name = scan.name if original else scan_info(site.store, scan)["name"]
    if name != scan.name or (not original and name.endswith(".png") and is_turned(path)):
        path = scratch / name
        with site.scans_at_once:
            write_volume(site.store.read_scan(scan), path)
    return FileResponse(path, media_type="application/octet-stream", filename=name)


@router.get("/image/info")
def read_info(site: TheSite, _: Annotator, image: str) -> dict[str, Any]:
    return scan_info(site.store, site.store.scan(image))


@router.put("/image/info")
def update_info(site: TheSite, _: Annotator, image: str, info: Annotated[str, Form()] = "") -> None:
    site.store.update_scan_info(site.store.scan(image), parse(Fields, info).root)


def scan_info(store: Datastore, scan: Scan) -> dict[str, Any]:
    """Its ``name`` is that of a file which viewers put on the grid of its labels.

    So a clip, or a picture that may have a scale, goes to them as NIfTI.
    """
    info = scan.info | {"modality": scan.modality}
    if split_name(scan.name)[1] or store.is_slide(scan):
        return info
    plain = (
        scan.name.lower().endswith((".png", ".jpg", ".jpeg")) and store.scale_of(scan) == NO_SCALE
    )
    return info | {"name": scan.id + (".png" if plain else ".nii.gz")}
