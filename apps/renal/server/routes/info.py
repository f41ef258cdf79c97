"""What the app offers."""

from typing import Any

from fastapi import APIRouter

import renal
from renal.server.inputs import Annotator, TheSite
from renal_core.models import MODELS

router = APIRouter()

MEASURE = "measure"


@router.get("/info")
@router.get("/info/")
def info(site: TheSite, _: Annotator) -> dict[str, Any]:
    models: dict[str, Any] = {
        name: {
            "type": "segmentation",
            "labels": model.labels,
            "dimension": 3,
            "description": model.description,
            "config": {},
            "version": site.segmenter(name).version,
        }
        for name, model in MODELS.items()
    }
    # The viewers hide the type "others", which suits a task that returns no mask.
    models[MEASURE] = {
        "type": "others",
        "labels": {},
        "dimension": 3,
        "description": "Measurements of a stored or uploaded label",
        "config": {},
    }
    return {
        "name": "Renal",
        "description": "Segments and measures kidneys. Research software, not a medical device.",
        "version": renal.__version__,
        "labels": list(dict.fromkeys(name for model in MODELS.values() for name in model.labels)),
        "models": models,
        "trainers": {},
        "strategies": {},
        "scoring": {},
        "train_stats": {},
        "datastore": site.store.status(),
    }


@router.get("/")
def home() -> dict[str, str]:
    """Slicer's Reviewer checks that this answers."""
    return {"name": "Renal"}
