"""Drafting many stored scans in one job."""

import threading
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from renal.batch import FAILURES
from renal.scans import BY_MODALITY
from renal.server.inputs import AUTO, Admin, TheSite
from renal.store.records import DRAFT, FINAL
from renal_core.errors import LabelError
from renal_core.own_models import any_model

router = APIRouter(prefix="/batch/infer")


class BatchParams(BaseModel):
    label_tag: str = DRAFT
    max_batch_size: int = Field(default=0, ge=0)


@router.post("/{model}")
def start(
    site: TheSite,
    _: Admin,
    model: str,
    images: Literal["all", "labeled", "unlabeled"] = "all",
    run_sync: bool = False,
    params: BatchParams | None = None,
) -> Any:
    """Scans of other modalities are passed over. With ``auto``, each gets its own model."""
    asked = params or BatchParams()
    models = map(site.drafting, BY_MODALITY) if model == AUTO else [any_model(model)]
    wanted = {each.modality: each for each in models}
    if asked.label_tag == FINAL:
        raise LabelError("a model's drafts cannot be saved as final")
    scans = site.store.scans(labelled={"all": None, "labeled": True, "unlabeled": False}[images])
    scans = [scan for scan in scans if not site.store.is_slide(scan)]

    def work(stop: threading.Event) -> dict[str, Any]:
        outcomes: dict[str, Any] = {}
        for scan in scans:
            if stop.is_set() or 0 < asked.max_batch_size <= len(outcomes):
                break
            try:
                if (modality := site.store.modality(scan)) not in wanted:
                    continue
                segmenter = site.in_background(wanted[modality], stop)
                result = site.drafts.make(scan, segmenter, asked.label_tag)
                outcomes[scan.id] = {"tag": asked.label_tag, "params": result.measurements}
            except FAILURES as error:
                outcomes[scan.id] = {"error": str(error)}
        return outcomes

    return site.batch_jobs.start({"model": model, "images": images}, work, wait=run_sync)
