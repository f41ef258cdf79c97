"""Correcting a label by clicks, in the form of MONAI Label's deepgrow models."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import Response
from pydantic import Field, FiniteFloat

from renal.scans import model_for
from renal.server.given_scan import TheScan
from renal.server.inputs import AUTO, Scratch, TheSite, parse
from renal.server.results import Output, ResultFormat, label_response
from renal.server.routes.info import CLICKS
from renal.server.routes.labels import uploaded_label
from renal.server.working import WorkingLabel
from renal_core.errors import LabelError, ModalityError, RenalError
from renal_core.labels import standard_name
from renal_core.own_models import OwnModel
from renal_core.volume import Volume, bounding_box
from renal_infers.clicks import Click, correct
from renal_infers.ct import CtSegmenter
from renal_infers.modality import check_modality

router = APIRouter(prefix="/infer")

MAX_CLICKS = 100

Points = Annotated[list[tuple[FiniteFloat, FiniteFloat, FiniteFloat]], Field(max_length=MAX_CLICKS)]


class ClickParams(ResultFormat):
    label: str = "tumor"
    foreground: Points = []  # noqa: RUF012
    background: Points = []  # noqa: RUF012
    whole: bool = False
    """Answer with the whole label. Slicer wants a mask of the one structure."""
    label_info: Any = None


@router.post(f"/{{model}}{CLICKS}")
def clicks(
    site: TheSite,
    given: TheScan,
    scratch: Scratch,
    model: str,
    output: Output = "all",
    params: Annotated[str, Form()] = "",
    label: UploadFile | None = None,
) -> Response:
    """Correct the uploaded label, or else the draft that this user last got for the scan."""
    asked, drafter = parse(ClickParams, params), given.segmenter()
    if isinstance(given.model, OwnModel):
        raise RenalError(
            f"{model} is a registered model, which takes no clicks; {AUTO}{CLICKS} corrects its "
            "drafts of CT with ours"
        )
    segmenter = site.segmenter(model_for(drafter.model.modality).name)
    if not isinstance(segmenter, CtSegmenter):
        raise ModalityError(f"clicks correct only CT, and {segmenter.model.name} is not for CT")
    names, name = segmenter.model.labels, standard_name(asked.label)
    if name not in names:
        raise LabelError(f"cannot click on {asked.label!r}; the names are {', '.join(names)}")
    made = [
        Click((round(i), round(j), round(k)), names[name], positive)
        for positive, points in ((True, asked.foreground), (False, asked.background))
        for i, j, k in points
    ]
    with site.scans_at_once:
        scan = given.read()
        check_modality(scan, segmenter.model)
        if label:
            working = WorkingLabel(uploaded_label(label, asked.label_info, scan, scratch))
        else:
            working = site.working.get(given.key) or site.working.start(
                given.key, given.draft(drafter).label
            )
        with working.lock:
            current = working.with_clicks(names[name], made)
            correct(segmenter, scan, current, working.clicks)
            figures: dict[str, Any] = {
                "model": segmenter.model.name,
                "model_version": segmenter.version,
            }
            figures |= {"label_names": names if asked.whole else {name: 1}}
            reply = current if asked.whole else _mask(current, names[name])
            return label_response(reply, figures, output, asked, scratch)


def _mask(label: Volume, value: int) -> Volume:
    mask = np.zeros(label.shape, np.uint8, order="F")
    if box := bounding_box(label.array):
        mask[box] = label.array[box] == value
    return label.with_array(mask)
