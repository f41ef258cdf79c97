"""The server's page of a slide or a tile: its report, with links and what is left to do."""

from urllib.parse import urlencode

import numpy as np

from renal.reports.pages import DRAFT_WARNING
from renal.slides import places
from renal.slides.cases import open_slide
from renal.slides.pictures import region_picture, tile_pictures
from renal.slides.report import Offer, biopsy_report
from renal.slides.result import REGION_UM
from renal.slides.stored import draft_of
from renal.store.datastore import Datastore
from renal.store.records import FINAL, Scan
from renal_core.errors import ModalityError
from renal_core.labels import Pas
from renal_core.measurements.biopsy import measure_tile
from renal_core.pictures import Region
from renal_infers.segmenter import Segmenter

_OFFERS = 6
_FILES = {
    "Mask (TIFF)": "tif",
    "For QuPath (GeoJSON)": "geojson",
    "For ASAP (XML)": "xml",
    "Measurements (JSON)": "json",
}


def slide_page(store: Datastore, scan: Scan, segmenter: Segmenter) -> str:
    draft, query = draft_of(store, scan, segmenter), urlencode({"image": scan.id})
    links = {title: f"slides/draft?{query}&format={suffix}" for title, suffix in _FILES.items()}
    facts, warnings = {}, [DRAFT_WARNING]
    for final in store.labels(scan, tag=FINAL):
        facts["Annotated by"] = final.author
        links["Submitted annotations"] = f"slides/annotations?{query}"
        warnings.append("The submitted annotations are not what is drawn and measured here.")
    with open_slide(store, scan) as slide:
        size = np.divide(REGION_UM, slide.um_per_px)
        offers = [
            Offer(x, region_picture(slide, x.region), f"{query}&{_region_query(x.region)}")
            for x in draft.doubt.propose(size, _OFFERS, places.taken(store, scan))
        ]
    annotated = {_address(tile): place for tile, place in places.annotated(store, scan).items()}
    return biopsy_report(
        scan.id, draft.figures, draft.pictures,
        facts=facts, warnings=warnings, links=links, offers=offers, annotated=annotated,
    )  # fmt: skip


def tile_page(store: Datastore, scan: Scan, segmenter: Segmenter) -> str:
    """Of the final label, or else of what the live model draws."""
    if store.modality(scan) != "SM":
        raise ModalityError(f"{scan.id!r} is not a slide or a tile of one")
    tile, query = store.read_scan(scan), urlencode({"image": scan.id})
    links = {"Label": f"prompts/?{query}"}
    if (place := places.place_of(scan.id)) and store.workspace.rows(
        "SELECT 1 FROM scans WHERE id = ? AND present", place[0]
    ):
        links["Its slide"] = _address(place[0])
    if finals := store.labels(scan, tag=FINAL):
        label, info = store.read_label(finals[0]), finals[0].info
        drawn = frozenset(kind for kind in Pas if kind.name in info.get("labelled", ()))
        figures, warnings = measure_tile(label, drawn or None), []
        facts = {"Made by": finals[0].author}
        if "annotations" in info:
            links["Submitted annotations"] = f"slides/annotations?{query}"
    else:
        segmentation = segmenter(tile)
        label, figures = segmentation.label, segmenter.measure(segmentation)
        warnings = [DRAFT_WARNING]
        facts = {"Made by": f"The model {segmenter.model.name}, version {segmenter.version}"}
    pictures = tile_pictures(tile, label)
    return biopsy_report(scan.id, figures, pictures, facts=facts, warnings=warnings, links=links)


def _address(scan_id: str) -> str:
    return f"slides?{urlencode({'image': scan_id})}"


def _region_query(region: Region) -> str:
    return urlencode(dict(zip(("x", "y", "width", "height"), region, strict=True)))
