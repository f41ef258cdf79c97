"""A stored label as a report, as measurements, as meshes and as markups."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse, HTMLResponse

from renal.server.inputs import Annotator, Scratch, TheSite
from renal.store.records import DRAFT, FINAL, Label, Scan
from renal_core.errors import NotFoundError
from renal_core.measurements.anatomy import anatomy_of
from renal_core.measurements.ct import DEFAULT_MARGIN_MM, measure_ct

router = APIRouter(prefix="/report")

_SCAN_FACTS = {"PatientID": "Patient ID", "StudyDate": "Study date", "SeriesDescription": "Series"}


@dataclass(frozen=True)
class Case:
    scan: Scan
    label: Label


def _case(
    site: TheSite, _: Annotator, image: str, tag: str = "", version: int | None = None
) -> Case:
    """The final label, or else the model's draft, unless another is asked for."""
    scan = site.store.scan(image)
    if tag or version is not None:
        return Case(scan, site.store.label(scan, tag, version))
    current = {label.tag: label for label in site.store.labels(scan)}
    if label := current.get(FINAL) or current.get(DRAFT):
        return Case(scan, label)
    raise NotFoundError(f"the scan {image!r} has no label yet; segment it or submit one first")


TheCase = Annotated[Case, Depends(_case)]


@router.get("")
def report(site: TheSite, case: TheCase, margin_mm: float = DEFAULT_MARGIN_MM) -> HTMLResponse:
    from renal.reports.case import case_report
    from renal.reports.pages import POLICY

    query = urlencode({"image": case.scan.id, "version": case.label.version})
    links = {
        "Measurements (JSON)": f"report/measurements?{query}&margin_mm={margin_mm}",
        "Meshes (STL)": f"report/mesh?{query}&format=stl",
        "Mesh (GLB)": f"report/mesh?{query}&format=glb",
        "Axes for Slicer": f"report/markups?{query}",
    }
    with site.scans_at_once:
        page = case_report(
            case.scan.id, site.store.read_label(case.label), site.store.read_scan(case.scan),
            facts=_facts(case), warnings=list(_warnings(case.label)), links=links,
            margin_mm=margin_mm,
        )  # fmt: skip
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})


@router.get("/measurements")
def measurements(
    site: TheSite, case: TheCase, margin_mm: float = DEFAULT_MARGIN_MM
) -> dict[str, Any]:
    with site.scans_at_once:
        label, scan = site.store.read_label(case.label), site.store.read_scan(case.scan)
        return measure_ct(label, scan, margin_mm=margin_mm)


@router.get("/mesh")
def mesh(
    site: TheSite, case: TheCase, scratch: Scratch, format: Literal["glb", "stl"] = "glb"
) -> FileResponse:
    """STL comes as a ZIP file, with a mesh for each structure."""
    from renal.reports.mesh_files import WRITERS, structure_meshes

    with site.scans_at_once:
        meshes = structure_meshes(anatomy_of(site.store.read_label(case.label)).label)
        paths = WRITERS[format](meshes, scratch / "meshes", case.scan.id)
    if format == "glb":
        return FileResponse(paths[0], media_type="model/gltf-binary", filename=paths[0].name)
    archive = shutil.make_archive(str(scratch / "meshes"), "zip", scratch / "meshes")
    return FileResponse(archive, filename=f"{case.scan.id}.stl.zip")


@router.get("/markups")
def markups(site: TheSite, case: TheCase, scratch: Scratch) -> FileResponse:
    from renal.reports.markups import markups_json

    path = scratch / "lines.json"
    with site.scans_at_once:
        path.write_text(markups_json(anatomy_of(site.store.read_label(case.label))))
    return FileResponse(path, filename=f"{case.scan.id}.mrk.json")


def _facts(case: Case) -> dict[str, str]:
    label, info = case.label, case.scan.info
    facts = {title: str(info[key]) for key, title in _SCAN_FACTS.items() if info.get(key)}
    model = f"The model {label.author}, version {label.model_version}"
    return facts | {
        "Label": f"{label.tag}, version {label.version}",
        "Made by": model if label.model_version else label.author,
        "Saved": f"{datetime.fromtimestamp(label.time, UTC):%Y-%m-%d %H:%M} UTC",
    }


def _warnings(label: Label) -> Iterator[str]:
    if label.model_version:
        yield "This is a model's draft, which nobody has checked."
    if label.withdrawn:
        yield "This label has been withdrawn."
