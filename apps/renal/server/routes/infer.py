"""Segmenting a stored or uploaded scan, and measuring a label."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from renal import api
from renal.server.given_scan import TheScan
from renal.server.inputs import Annotator, Scratch, TheSite, parse, save_upload
from renal.server.results import Output, ResultFormat, label_response
from renal.server.routes.info import MEASURE, UNCERTAINTY
from renal.store.records import DRAFT, FINAL
from renal_core.errors import NotFoundError, RenalError
from renal_core.measurements.ct import DEFAULT_MARGIN_MM, measure_ct
from renal_core.models import DEFAULT_MODEL
from renal_scoring.uncertainty import uncertainty_map

router = APIRouter(prefix="/infer")


class InferParams(ResultFormat):
    save_label: bool = False
    label_tag: str = DRAFT


class MeasureParams(BaseModel):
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
            return api.measure(
                save_upload(label, scratch, "label"), labels=asked.labels, margin_mm=asked.margin_mm
            )
        scan = site.store.scan(image)
        tags = [stored.tag for stored in site.store.labels(scan)]
        tag = asked.label_tag or next((tag for tag in (FINAL, DRAFT) if tag in tags), None)
        if tag is None and asked.version is None:
            raise NotFoundError(f"the scan {image!r} has no label to measure")
        stored = site.store.label(scan, tag or FINAL, asked.version)
        source = {
            name: getattr(stored, name) for name in ("tag", "version", "author", "model_version")
        }
        volumes = site.store.read_label(stored), site.store.read_scan(scan)
        return measure_ct(*volumes, margin_mm=asked.margin_mm) | {"label": source}


@router.post(f"/{UNCERTAINTY}")
def uncertainty(
    site: TheSite,
    given: TheScan,
    scratch: Scratch,
    output: Output = "all",
    params: Annotated[str, Form()] = "",
) -> Response:
    """Where the model doubts its own draft, from 0 to 255."""
    asked, segmenter = parse(ResultFormat, params), site.segmenter(DEFAULT_MODEL)
    with site.scans_at_once:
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
    asked, segmenter = parse(InferParams, params), site.segmenter(model)
    with site.scans_at_once:
        if given.stored and asked.save_label:
            result = site.drafts.make(given.stored, segmenter, asked.label_tag)
        else:
            result = given.draft(segmenter)
        site.working.start(given.key, result.label)
        if output == "dicom_seg":
            if not given.stored:
                raise RenalError("a DICOM SEG can only be made for a stored scan")
            path = scratch / "segmentation.dcm"
            site.store.segmentation_file(given.stored, result.label, segmenter.version, path)
            return FileResponse(path, media_type="application/dicom", filename=path.name)
        figures = result.measurements | {"label_names": segmenter.model.labels}
        return label_response(result.label, figures, output, asked, scratch)
