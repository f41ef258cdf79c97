"""Starting scoring and training, and the versions of each model."""

from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from renal.server.inputs import Admin, Annotator, TheSite

router = APIRouter()


class TrainParams(BaseModel):
    steps: int | None = Field(default=None, ge=1, le=1_000_000)
    again: bool = False
    """Train even though no label is new."""


@router.post("/train/{model}")
def train(
    site: TheSite, _: Admin, model: str, params: TrainParams | None = None, run_sync: bool = False
) -> Any:
    return site.train(model, wait=run_sync, **(params or TrainParams()).model_dump())


@router.post("/train/")
def train_default(site: TheSite, user: Admin, run_sync: bool = False) -> Any:
    """Of the models that the scans need, the one with the most new labels."""
    site.store.identify_next(labelled=True)
    model = max(site.models_in_use(), key=lambda x: site.retraining(x.name).new_labels()).name
    return {model: {"result": train(site, user, model, None, run_sync)}}


@router.post("/scoring/")
@router.post("/scoring/{method}")
def score(
    site: TheSite,
    _: Annotator,
    method: Literal["uncertainty"] = "uncertainty",
    run_sync: bool = False,
) -> Any:
    return site.score(wait=run_sync)


@router.get("/model/info/{model}")
def versions(site: TheSite, _: Annotator, model: str) -> dict[str, Any]:
    registry = site.retraining(model).registry
    return {
        "live": registry.live,
        "version": site.versions().get(registry.model.modality),
        "history": registry.history(),
    }


@router.get("/model/{model}")
def download(site: TheSite, _: Admin, model: str) -> FileResponse:
    return FileResponse(site.retraining(model).registry.path(), filename=f"{model}.safetensors")


@router.post("/model/{model}/rollback")
def roll_back(site: TheSite, _: Admin, model: str) -> dict[str, str]:
    return {"live": site.retraining(model).registry.roll_back()}
