"""A stored label as a report, as measurements, as meshes and as markups."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from renal.measuring import measure_label, with_noted
from renal.patients.person import patient_id, study_date
from renal.reports.pages import DRAFT_WARNING, POLICY
from renal.server.inputs import Annotator, Scratch, TheSite
from renal.server.site import Site
from renal.store.records import DRAFT, FINAL, Label, Scan
from renal.visits import Visit, in_order
from renal_core.errors import ModalityError, NotFoundError, RenalError
from renal_core.labels import FLAT
from renal_core.measurements import DEFAULT_MARGIN_MM, Figures
from renal_core.measurements.anatomy import anatomy_of
from renal_core.volume import Volume

router = APIRouter(prefix="/report")

_SCAN_FACTS = {"PatientID": "Patient ID", "StudyDate": "Study date", "SeriesDescription": "Series"}

#: A report shows this many other visits, those nearest in time.
_MOST_VISITS = 12
_THIS_SCAN = "this scan"


@dataclass(frozen=True)
class Case:
    scan: Scan
    label: Label


def _best_label(site: Site, scan: Scan) -> Label | None:
    current = {label.tag: label for label in site.store.labels(scan)}
    return current.get(FINAL) or current.get(DRAFT)


def _case(
    site: TheSite, _: Annotator, image: str, tag: str = "", version: int | None = None
) -> Case:
    """The final label, or else the model's draft, unless another is asked for."""
    scan = site.store.scan(image)
    if tag or version is not None:
        return Case(scan, site.store.label(scan, tag, version))
    if label := _best_label(site, scan):
        return Case(scan, label)
    raise NotFoundError(f"the scan {image!r} has no label yet; segment it or submit one first")


TheCase = Annotated[Case, Depends(_case)]


@router.get("")
def report(
    site: TheSite,
    user: Annotator,
    image: str,
    tag: str = "",
    version: int | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
) -> Response:
    from renal.reports.case import case_report

    if site.store.modality(site.store.scan(image)) == "SM":
        return RedirectResponse(f"slides?{urlencode({'image': image})}", 303)
    case = _case(site, user, image, tag, version)
    query = urlencode({"image": case.scan.id, "version": case.label.version})
    links = {
        "Measurements (JSON)": f"report/measurements?{query}&margin_mm={margin_mm}",
        "Meshes (STL)": f"report/mesh?{query}&format=stl",
        "Mesh (GLB)": f"report/mesh?{query}&format=glb",
        "Axes for Slicer": f"report/markups?{query}",
    }
    with site.scans_at_once:
        label, scan = _volume_label(site, case), site.store.read_scan(case.scan)
        figures = _figures(site, case, label, scan, margin_mm)
        visits = _visits(site, case.scan, figures)
        figures = next((x.figures for x in visits if x.name == _THIS_SCAN), figures)
        page = case_report(
            case.scan.id, label, scan, figures, facts=_facts(case),
            warnings=list(_warnings(case.label)), links=links, visits=visits,
        )  # fmt: skip
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})


@router.get("/measurements")
def measurements(site: TheSite, case: TheCase, margin_mm: float = DEFAULT_MARGIN_MM) -> Figures:
    with site.scans_at_once:
        label, scan = site.store.read_label(case.label), site.store.read_scan(case.scan)
        return _figures(site, case, label, scan, margin_mm)


@router.get("/mesh")
def mesh(
    site: TheSite, case: TheCase, scratch: Scratch, format: Literal["glb", "stl"] = "glb"
) -> FileResponse:
    """STL comes as a ZIP file, with a mesh for each structure."""
    from renal.reports.mesh_files import WRITERS, structure_meshes

    with site.scans_at_once:
        meshes = structure_meshes(anatomy_of(_volume_label(site, case)).label)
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
        path.write_text(markups_json(anatomy_of(_volume_label(site, case))))
    return FileResponse(path, filename=f"{case.scan.id}.mrk.json")


def _volume_label(site: Site, case: Case) -> Volume:
    label = site.store.read_label(case.label)
    if label.modality in FLAT:
        raise ModalityError("this is for CT and MR; /report/measurements has a picture's figures")
    return label


def _figures(
    site: Site, case: Case, label: Volume, scan: Volume | None, margin_mm: float
) -> Figures:
    figures = measure_label(label, scan, margin_mm=margin_mm, person=site.person(case.scan))
    is_draft = case.label.model_version is not None
    return with_noted(figures, case.label.info.get("params", {})) if is_draft else figures


def _visits(site: Site, scan: Scan, figures: Figures) -> list[Visit]:
    """This scan, and one labelled scan of each other day of the patient: a final label first."""
    patient, today = _patient_and_day(site, scan)
    if not (patient and today):
        return []
    cases: dict[date, list[Case]] = {}
    for other in site.store.scans():
        whose, day = _patient_and_day(site, other)
        is_visit = whose == patient and day != today and other.modality not in FLAT
        if day and is_visit and (label := _best_label(site, other)):
            cases.setdefault(day, []).append(Case(other, label))
    visits = [Visit(_THIS_SCAN, today, figures)]
    for day in sorted(cases, key=lambda day: abs(day - today))[:_MOST_VISITS]:
        case = min(
            cases[day], key=lambda x: (x.label.tag != FINAL, x.scan.modality != scan.modality)
        )
        with suppress(RenalError):
            own = _figures(site, case, _volume_label(site, case), None, DEFAULT_MARGIN_MM)
            visits.append(Visit("final" if case.label.tag == FINAL else "draft", day, own))
    return in_order(visits)


def _patient_and_day(site: Site, scan: Scan) -> tuple[str | None, date | None]:
    patient, day = patient_id(scan.info), study_date(scan.info)
    entry = site.patients.find([scan.id, patient], day)
    return (entry and entry.patient) or patient, day or (entry.date if entry else None)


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
        yield DRAFT_WARNING
    if label.withdrawn:
        yield "This label has been withdrawn."
