"""A slide's page, with its report and the regions to annotate next, and the files behind it."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from renal.server.inputs import Annotator, Scratch, TheSite
from renal.server.routes import wsi_labels
from renal.server.routes.wsi_infer import Extent, Place
from renal.store.records import FINAL, Scan
from renal_core.formats.volumes import write_volume
from renal_core.models import PAS_BIOPSY
from renal_core.pictures import Region

router = APIRouter(prefix="/slides")


def _scan(site: TheSite, _: Annotator, image: str) -> Scan:
    return site.store.scan(image)


def _region(x: Place, y: Place, width: Extent, height: Extent) -> Region:
    return x, y, width, height


TheScan = Annotated[Scan, Depends(_scan)]
TheRegion = Annotated[Region, Depends(_region)]


@router.get("")
def page(site: TheSite, scan: TheScan) -> HTMLResponse:
    from renal.reports.pages import POLICY
    from renal.slides.page import slide_page, tile_page

    segmenter = site.segmenter(PAS_BIOPSY.name)
    with site.scans_at_once:
        text = (slide_page if site.store.is_slide(scan) else tile_page)(site.store, scan, segmenter)
    return HTMLResponse(text, headers={"Content-Security-Policy": POLICY})


@router.get("/draft")
def draft(
    site: TheSite, scan: TheScan, format: Literal["tif", "geojson", "xml", "json"]
) -> FileResponse:
    """The live model's mask, outlines or measurements of a whole slide."""
    from renal.slides.stored import draft_of

    with site.scans_at_once:
        made = draft_of(site.store, scan, site.segmenter(PAS_BIOPSY.name))
    return FileResponse(made.file(format), filename=f"{scan.id}.{format}")


@router.get("/annotations")
def annotations(
    site: TheSite, scan: TheScan, tag: str = FINAL, version: int | None = None
) -> FileResponse:
    return wsi_labels.download(site, site.store.label(scan, tag, version))


@router.get("/region")
def picture(site: TheSite, scan: TheScan, region: TheRegion, scratch: Scratch) -> FileResponse:
    """A PNG at the slide's finest level, which states its scale to Renal."""
    from renal.slides.cases import open_slide, read_region

    with site.scans_at_once, open_slide(site.store, scan) as slide:
        write_volume(read_region(slide, region), path := scratch / "region.png")
    return FileResponse(path)


@router.post("/region")
def cut(site: TheSite, scan: TheScan, region: TheRegion) -> RedirectResponse:
    """Make a tile case of a region, and go to the page that labels it."""
    from renal.slides.cases import cut_region

    with site.scans_at_once:
        tile = cut_region(site.store, scan, region)
    return RedirectResponse(f"../prompts/?{urlencode({'image': tile.id})}", 303)
