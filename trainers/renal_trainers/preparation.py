"""Reducing a site's example to a case, as its modality needs. None of it imports torch."""

from __future__ import annotations

from renal_core.models import Model, Stage
from renal_trainers.cases import Case, Example, prepare

#: The CT segmenter only ever looks near the kidneys.
_CT_MARGIN_MM = 70.0


def prepare_site_case(example: Example, model: Model, stage: Stage) -> Case:
    match model.modality:
        case "CT":
            margin_mm = _CT_MARGIN_MM if stage is model.segmenter else None
            return prepare(example, model, stage, margin_mm=margin_mm)
        case "MR":
            from renal_trainers.mr.cases import prepare_case
        case "US":
            from renal_trainers.us.cases import prepare_case
        case _:
            from renal_trainers.pas.cases import prepare_case
    return prepare_case(example, model, stage)
