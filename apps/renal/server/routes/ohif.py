"""The OHIF build that comes with MONAI Label, extended by the scripts in ``static/ohif``."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader

from renal.reports.style import TITLES
from renal.server.inputs import Annotator, TheSite
from renal.server.routes import ohif_folder
from renal.server.site import Site
from renal.store.records import Scan
from renal_core.errors import ModalityError, NotFoundError, RenalError, UnavailableError
from renal_core.labels import PALETTE
from renal_core.models import CT_KIDNEY_TUMOR, MR_KIDNEY_LIVER
from renal_core.volume import Volume

router = APIRouter(prefix="/ohif")
router.include_router(ohif_folder.router)

_OURS = Path(__file__).parents[1] / "static" / "ohif"
_PAGES = Environment(loader=FileSystemLoader(_OURS), autoescape=True)

_MODELS = {model.modality: model for model in (CT_KIDNEY_TUMOR, MR_KIDNEY_LIVER)}
_PLANES = ("sagittal", "coronal", "axial")
_SOFT_TISSUE_HU = (-150.0, 250.0)

#: OHIF's own pages and its service worker load from the internet, and are not served.
_BUNDLE_FILES = ("*.bundle.*.js", "*.css", "*.wasm", "*.svg")

#: OHIF's decoders compile code as they load, and its components set their own styles.
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-eval';"
    " style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src data:;"
    " object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
}


@router.get("")
@router.get("/")
def next_case(_: Annotator) -> Response:
    """The page asks for the case, since only the browser knows the name that will hold it."""
    try:
        _bundle()
    except RenalError as error:
        return _notice(error)
    return _page("notice.html")


@router.get("/open")
def open_case(site: TheSite, _: Annotator, image: str = "") -> Response:
    try:
        bundle, scan = _bundle(), site.store.scan(image)
        described = _describe(site, scan)
    except RenalError as error:
        return _notice(error)
    script = next(bundle.glob("app.bundle.*.js")).name
    return _page("viewer.html", bundle=script, scan=described, info=scan.info)


@router.get("/renal/{name}")
async def our_file(request: Request, _: Annotator, name: str) -> Response:
    return await _file(request, _OURS, name, ("*.js", "*.css"))


@router.get("/app.bundle.css")
def bundle_styles(_: Annotator) -> Response:
    """Without the imports of Google's fonts."""
    styles = (_bundle() / "app.bundle.css").read_text("utf-8")
    return Response(re.sub(r"@import url\(https:.*?\);", "", styles), media_type="text/css")


@router.get("/{name}")
async def bundle_file(request: Request, _: Annotator, name: str) -> Response:
    return await _file(request, _bundle(), name, _BUNDLE_FILES)


@cache
def _bundle() -> Path:
    """Found without importing MONAI Label, which takes seconds."""
    package = find_spec("monailabel")
    if package is None or package.origin is None:
        raise UnavailableError(
            "OHIF comes with MONAI Label, which is not installed. "
            "Run `pip install --no-deps monailabel==0.8.5`, and start the server again."
        )
    return Path(package.origin).parent / "endpoints" / "static" / "ohif"


def _describe(site: Site, scan: Scan) -> dict[str, Any]:
    modality, is_archive = site.store.modality(scan), site.settings.is_archive
    model = _MODELS.get(modality)
    if model is None:
        raise ModalityError(f"it is {modality}, and the viewer labels only CT and MR")
    series = _in_archive(site, scan) if is_archive else ohif_folder.describe(site, scan)
    normal, step = series.pop("normal"), series.pop("step")
    return series | {
        "image": scan.id,
        "place": "archive" if is_archive else "folder",
        "model": site.drafting(modality).name,
        "clicks": model.segmenter.architecture.hints,
        "window": _window(site.store.read_scan(scan) if model.modality == "MR" else None, step),
        "plane": _PLANES[np.abs(normal).argmax()] if model.modality == "MR" else "axial",
        "segments": [
            {"name": name, "value": value, "title": TITLES[name], "colour": PALETTE[name]}
            for name, value in model.labels.items()
        ],
    }


def _in_archive(site: Site, scan: Scan) -> dict[str, Any]:
    origin = site.store.backend.origin(scan)
    return {
        "root": "/proxy/dicom",
        "study": scan.info["StudyInstanceUID"],
        "series": scan.info["SeriesInstanceUID"],
        "instances": sorted({part.sop_instance for part in origin.slices}),
        "normal": np.cross(origin.orientation[:3], origin.orientation[3:]),
        "step": 1.0,
        "reversed": False,
    }


def _window(mr: Volume | None, step: float) -> dict[str, float]:
    from renal.reports.pictures import window_of

    low, high = window_of(mr) if mr else _SOFT_TISSUE_HU
    return {"windowWidth": (high - low) / step, "windowCenter": (low + high) / 2 / step}


def _notice(error: RenalError) -> Response:
    status = 404 if isinstance(error, NotFoundError) else 409
    return _page("notice.html", status, message=str(error))


def _page(name: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_PAGES.get_template(name).render(values), status, _POLICY)


async def _file(request: Request, folder: Path, name: str, patterns: tuple[str, ...]) -> Response:
    if not any(map(Path(name).match, patterns)):
        raise HTTPException(404, "the viewer has no such file")
    response = await StaticFiles(directory=folder).get_response(name, request.scope)
    # A worker obeys the policy that comes with its own script.
    response.headers.update(_POLICY | {"Cache-Control": "private, no-cache"})
    return response
