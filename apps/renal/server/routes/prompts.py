"""Labelling a picture or tile from boxes and clicks. The page submits it like any other label."""

import io
from typing import Literal
from urllib.parse import urlencode

import numpy as np
from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response
from PIL import Image

from renal.learning.groups import patient_of
from renal.prompting import pixels_of
from renal.scans import model_for
from renal.server.inputs import Annotator, TheSite
from renal.server.routes.live import PAGES
from renal.server.site import Site
from renal.store.records import FINAL
from renal_core.errors import GeometryError
from renal_core.labels import PALETTE
from renal_core.measurements.ultrasound import scale_of
from renal_core.pictures import picture
from renal_core.volume import Array
from renal_infers.sam import Prompt, Sam, load_sam
from renal_scoring.strategies import DEFAULT_STRATEGY

router = APIRouter(prefix="/prompts")


@router.get("/", include_in_schema=False)
def page(site: TheSite, _: Annotator, image: str) -> Response:
    scan = site.store.scan(image)
    if site.store.is_slide(scan):
        return RedirectResponse(f"../slides?{urlencode({'image': image})}")
    volume = site.store.read_scan(scan)
    pixels_of(volume)
    model = model_for(site.store.modality(scan))
    case = {
        "image": scan.id,
        "model": model.name,
        "strategy": DEFAULT_STRATEGY,
        "tile": model.modality == "SM",
        "frames": volume.shape[2],
        "labelled": bool(site.store.labels(scan, tag=FINAL)),
        "classes": [
            {"name": name, "idx": value, "colour": PALETTE[name]}
            for name, value in model.labels.items()
        ],
    }
    return PAGES.page("label.html", case=case)


@router.get("/picture")
def show(site: TheSite, _: Annotator, image: str, frame: int = 0) -> Response:
    return _png(_pixels(site, image, frame))


@router.get("/label")
def start_from(
    site: TheSite, _: Annotator, image: str, start: Literal["final", "model"]
) -> Response:
    """A picture's final label, or the live model's draft: one byte a pixel, row by row."""
    scan = site.store.scan(image)
    with site.scans_at_once:
        volume = site.store.read_scan(scan)
        if volume.shape[2] > 1:
            raise GeometryError("this is not a single picture")
        if start == "final":
            label = site.store.read_label(site.store.label(scan, FINAL))
        else:
            label = site.segmenter_of(scan)(volume).label
    return Response(
        label.array.astype(np.uint8).tobytes("F"), media_type="application/octet-stream"
    )


@router.post("/cut")
def cut(site: TheSite, user: Annotator, image: str, frame: int) -> dict[str, str]:
    """Make one frame of a clip a case, since a clip's label would call its other frames empty."""
    scan, pixels = site.store.scan(image), _pixels(site, image, frame)
    clip = site.store.read_scan(scan)
    kept = {key: scan.info[key] for key in ("PatientID", "StudyDate") if key in scan.info}
    info = kept | {"group": patient_of(scan), "user": user.name}
    volume = picture(pixels[None], scale_of(clip), clip.modality)
    return {"image": site.store.add_case(f"{scan.id}_frame{frame}", volume, info).id}


@router.post("/prepare")
def prepare(site: TheSite, _: Annotator, image: str, frame: int = 0) -> dict[str, str]:
    """Encode a picture ahead of its first prompt."""
    pixels = _pixels(site, image, frame)
    _sam(site).prepare(pixels)
    return {"model": site.settings.sam_model}


@router.post("/mask")
def mask(site: TheSite, _: Annotator, image: str, prompt: Prompt, frame: int = 0) -> Response:
    """A PNG picture that is white in the mask."""
    pixels = _pixels(site, image, frame)
    prompt.check(pixels)
    return _png(_sam(site).mask(pixels, prompt))


def _sam(site: Site) -> Sam:
    site.scans_at_once.note()
    return load_sam(site.settings.sam_model, site.settings.device)


def _pixels(site: Site, image: str, frame: int) -> Array:
    with site.scans_at_once:
        return pixels_of(site.store.read_scan(site.store.scan(image)), frame)


def _png(pixels: Array) -> Response:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return Response(file.getvalue(), media_type="image/png")
