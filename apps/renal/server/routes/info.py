"""What the app offers."""

from typing import Any

from fastapi import APIRouter

import renal
from renal.learning.retraining import Retraining
from renal.server.inputs import Annotator, TheSite
from renal_core.models import MODELS
from renal_scoring.strategies import DEFAULT_STRATEGY, STRATEGIES

router = APIRouter()

MEASURE, UNCERTAINTY, CLICKS = "measure", "uncertainty", "_clicks"

#: OHIF always asks for the strategy of this name, so it stands for the default.
OHIF_STRATEGY = "random"

_EPOCHS = 100


@router.get("/info")
@router.get("/info/")
def info(site: TheSite, _: Annotator) -> dict[str, Any]:
    models = {}
    for name, model in MODELS.items():
        own = {"labels": model.labels, "version": site.segmenter(name).version}
        models[name] = _task("segmentation", model.description) | own
        models[name + CLICKS] = _task("deepgrow", "Corrects the draft around clicks") | own
    # The viewers hide the type "others", which suits tasks that return no label.
    models[MEASURE] = _task("others", "Measurements of a stored or uploaded label")
    models[UNCERTAINTY] = _task("others", "Where the model doubts its draft, from 0 to 255")
    strategies = STRATEGIES | {OHIF_STRATEGY: f"The same as {DEFAULT_STRATEGY}, for OHIF"}
    return {
        "name": "Renal",
        "description": "Segments and measures kidneys. Research software, not a medical device.",
        "version": renal.__version__,
        "labels": list(dict.fromkeys(name for model in MODELS.values() for name in model.labels)),
        "models": models,
        "trainers": {
            name: {"description": "Fine-tunes on final labels; goes live if no worse", "config": {}}
            for name in MODELS
        },
        "strategies": {name: {"description": text} for name, text in strategies.items()},
        "scoring": {UNCERTAINTY: {"description": "Drafts and ranks the unlabelled scans"}},
        "train_stats": {name: _train_stats(each) for name, each in site.retrainings.items()},
        "datastore": site.store.status(),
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
