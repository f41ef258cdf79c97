"""What the app offers."""

from typing import Any

from fastapi import APIRouter

import renal
from renal.learning.retraining import Retraining
from renal.server.inputs import AUTO, Annotator, TheSite
from renal.server.routes import wsi_infer
from renal_core.labels import PALETTE
from renal_core.models import MODELS
from renal_core.own_models import AnyModel, OwnModel, registered
from renal_scoring.strategies import DEFAULT_STRATEGY, STRATEGIES

router = APIRouter()

MEASURE, UNCERTAINTY, CLICKS = "measure", "uncertainty", "_clicks"

#: OHIF always asks for the strategy of this name, so it stands for the default.
OHIF_STRATEGY = "random"

_EPOCHS = 100


@router.get("/info")
@router.get("/info/")
def info(site: TheSite, _: Annotator) -> dict[str, Any]:
    in_use, versions = site.models_in_use(), site.versions()
    names = list(dict.fromkeys(name for model in in_use for name in model.labels))
    # Slicer runs the first model that has one of the labels.
    models, choice = {}, {}
    if len(in_use) > 1:
        models[AUTO] = _task("segmentation", "The model of the scan's modality") | {"labels": names}
        choice = {"model": [AUTO, *(model.name for model in in_use if model.modality != "SM")]}
    drafting = [site.drafting(model.modality) for model in in_use]
    offered: list[AnyModel] = [*MODELS.values(), *registered().values()]
    for model in sorted(offered, key=lambda model: (model not in drafting, model not in in_use)):
        if isinstance(model, OwnModel):
            known = {"version": model.version, "not_drawn": model.not_drawn}
            models[model.name] = (
                _task("segmentation", model.description) | _described(model) | known
            )
            continue
        own = _described(model) | {"version": versions.get(model.modality)}
        models[model.name] = _task("segmentation", model.description) | own
        if model.modality == "SM":
            models |= wsi_infer.slide_tasks(models[model.name])
        if model.modality == "CT":
            models[model.name + CLICKS] = (
                _task("deepgrow", "Corrects the draft around clicks") | own
            )
    # The viewers hide the type "others", which suits tasks that return no label.
    models[MEASURE] = _task("others", "Measurements of a stored or uploaded label")
    models[UNCERTAINTY] = _task("others", "Where the model doubts its draft, from 0 to 255")
    strategies = STRATEGIES | {OHIF_STRATEGY: f"The same as {DEFAULT_STRATEGY}, for OHIF"}
    return {
        "name": "Renal",
        "description": "Segments and measures kidneys. Research software, not a medical device.",
        "version": renal.__version__,
        "labels": names,
        "models": models,
        "trainers": {
            name: {"description": "Fine-tunes on final labels; goes live if no worse", "config": {}}
            for name in models
            if name in MODELS
        },
        "strategies": {
            name: {"description": text, "config": choice} for name, text in strategies.items()
        },
        "scoring": {UNCERTAINTY: {"description": "Drafts and ranks the unlabelled scans"}},
        "train_stats": {
            name: _train_stats(site.retraining(name)) for name in models if name in MODELS
        },
        "datastore": site.store.status(),
    }


def _described(model: AnyModel) -> dict[str, Any]:
    return {
        "modality": model.modality,
        "labels": model.labels,
        "colors": {name: PALETTE[name] for name in model.labels},
        "dimension": 2 if model.modality == "SM" else 3,
    }


def _task(kind: str, description: str) -> dict[str, Any]:
    return {"type": kind, "labels": {}, "dimension": 3, "description": description, "config": {}}


def _train_stats(retraining: Retraining) -> dict[str, Any]:
    """Slicer draws progress from epochs, which here are hundredths of the run."""
    judged = [event for event in retraining.registry.history() if event.get("dice")]
    stats: dict[str, Any] = {"epoch": 0, "total_epochs": _EPOCHS, "best_metric": 0}
    if judged:
        best = "candidate" if judged[-1]["outcome"] == "promoted" else "live"
        scores = [each[best] for each in judged[-1]["dice"].values()]
        stats |= {"best_metric": sum(scores) / len(scores), "outcome": judged[-1]["outcome"]}
    if retraining.run.path.exists():
        curve = retraining.run.curve()
        return stats | {"epoch": int(_EPOCHS * curve[-1]["done"]) if curve else 0}
    return stats | (
        {"epoch": _EPOCHS, "total_time": f"{judged[-1]['seconds']} s"} if judged else {}
    )
