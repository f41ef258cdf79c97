"""Segmenting a stored or uploaded scan, and measuring a label."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse, Response

from renal import api
from renal.measuring import measure_label, with_noted
from renal.scans import scaled
from renal.server.given_scan import TheScan
from renal.server.inputs import Annotator, CaseParams, Scratch, TheSite, parse, save_upload
from renal.server.results import Output, ResultFormat, label_response
from renal.server.routes.info import MEASURE, UNCERTAINTY
from renal.store.records import DRAFT, FINAL
from renal_core.errors import NotFoundError, RenalError
from renal_core.measurements import DEFAULT_MARGIN_MM
from renal_core.own_models import OwnModel
from renal_scoring.uncertainty import uncertainty_map

router = APIRouter(prefix="/infer")


class InferParams(ResultFormat):
    save_label: bool = False
    label_tag: str = DRAFT


class MeasureParams(CaseParams):
    model: str | None = None
    label_tag: str | None = None
    version: int | None = None
    labels: str | None = None
    margin_mm: float = DEFAULT_MARGIN_MM


@router.post(f"/{MEASURE}")
def measure(
    site: TheSite,
    _: Annotator,
    scratch: Scratch,
    image: str = "",
    params: Annotated[str, Form()] = "",
    label: UploadFile | None = None,
) -> dict[str, Any]:
    """Measure an uploaded label, or a stored one: by default the final, or else the draft."""
    asked = parse(MeasureParams, params)
    with site.scans_at_once:
        if label:
            return _measure_upload(label, asked, scratch)
        scan = site.store.scan(image)
        tags = [stored.tag for stored in site.store.labels(scan)]
        tag = asked.label_tag or next((tag for tag in (FINAL, DRAFT) if tag in tags), None)
        if tag is None and asked.version is None:
            raise NotFoundError(f"the scan {image!r} has no label to measure")
        stored = site.store.label(scan, tag or FINAL, asked.version)
        source = {
            name: getattr(stored, name) for name in ("tag", "version", "author", "model_version")
        }
        picture = site.store.read_scan(scan)
        volumes = (scaled(x, asked.scale) for x in (site.store.read_label(stored), picture))
        person = asked.person | site.person(scan)
        figures = measure_label(*volumes, margin_mm=asked.margin_mm, person=person)
        noted = stored.info.get("params", {}) if stored.model_version else {}
        return with_noted(figures, noted) | {"label": source}


def _measure_upload(label: UploadFile, asked: MeasureParams, scratch: Path) -> dict[str, Any]:
    path = save_upload(label, scratch, "label")
    try:
        return api.measure(path, **asked.model_dump(exclude={"label_tag", "version"}))
    except RenalError as error:
        raise type(error)(str(error).replace(str(path), label.filename or "the label")) from error


@router.post(f"/{UNCERTAINTY}")
def uncertainty(
    site: TheSite,
    given: TheScan,
    scratch: Scratch,
    output: Output = "all",
    params: Annotated[str, Form()] = "",
) -> Response:
    """Where the model doubts its own draft, from 0 to 255."""
    asked = parse(ResultFormat, params)
    with site.scans_at_once:
        segmenter = given.segmenter()
        if isinstance(segmenter.model, OwnModel):
            raise RenalError(
                f"{segmenter.model.name} is a registered model, which gives no uncertainty"
            )
        segmentation = segmenter(given.read())
        figures = api.provenance(segmentation, segmenter)
        return label_response(uncertainty_map(segmentation), figures, output, asked, scratch)


@router.post("/{model}")
def infer(
    site: TheSite,
    given: TheScan,
    scratch: Scratch,
    model: str,
    output: Output | Literal["dicom_seg"] = "all",
    params: Annotated[str, Form()] = "",
) -> Response:
    """``model`` may be ``auto``, for that of the scan's modality."""
    asked = parse(InferParams, params)
    with site.scans_at_once:
        segmenter = given.segmenter()
        if given.stored and asked.save_label:
            result = given.personal(site.drafts.make(given.stored, segmenter, asked.label_tag))
        else:
            result = given.draft(segmenter)
        if segmenter.model.modality == "CT":
            site.working.start(given.key, result.label)
        if output == "dicom_seg":
            if not given.stored:
                raise RenalError("a DICOM SEG can only be made for a stored scan")
            path = scratch / "segmentation.dcm"
            site.store.segmentation_file(
                given.stored, result.label, segmenter.model.name, segmenter.version, path
            )
            return FileResponse(path, media_type="application/dicom", filename=path.name)
        figures = result.measurements | {"label_names": segmenter.model.labels}
        return label_response(result.label, figures, output, asked, scratch)
