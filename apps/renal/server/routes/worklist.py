"""Handing out cases."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field, StringConstraints

from renal.server.inputs import AUTO, Annotator, TheSite, author
from renal.server.routes import wsi_samples
from renal.server.routes.info import OHIF_STRATEGY
from renal.server.routes.scans import scan_info
from renal_core.own_models import any_model
from renal_scoring.strategies import DEFAULT_STRATEGY

router = APIRouter(prefix="/activelearning")


class Client(BaseModel):
    client_id: str | None = Field(default=None, max_length=200)


class Wish(Client, wsi_samples.QuPathAsks):
    """Without either, the case may be for any model."""

    model: str | None = None
    modalities: list[Literal["CT", "MR", "US", "SM"]] | None = Field(default=None, max_length=4)


class Skip(Client):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


@router.post("/skip")
def skip(site: TheSite, user: Annotator, image: str, params: Skip) -> dict[str, str]:
    """Take a case off the list, for everyone, until it is released."""
    site.worklist.skip(site.store.scan(image), author(user, params.client_id), params.reason)
    return {}


@router.post("/hold")
def hold(
    site: TheSite, user: Annotator, image: str, params: Client | None = None
) -> dict[str, Any]:
    """Lease a case that was opened by hand, unless someone else holds it."""
    name = author(user, (params or Client()).client_id)
    holder = site.worklist.hold(site.store.scan(image), name)
    return {"holder": holder, "yours": holder == name}


@router.post("/release")
def release(site: TheSite, _: Annotator, image: str) -> dict[str, str]:
    """Put a held or skipped case back on the list."""
    site.worklist.release(site.store.scan(image))
    return {}


@router.post("/{strategy}")
def next_case(
    site: TheSite, user: Annotator, strategy: str, params: Wish | None = None, model: str = ""
) -> dict[str, Any]:
    """Lease the next case; the reply is empty if none is free."""
    wish = params or Wish()
    model, modalities = model or wish.model or AUTO, wish.modalities
    strategy = DEFAULT_STRATEGY if strategy == OHIF_STRATEGY else strategy
    name = author(user, wish.client_id)
    if wish.patch_size or wish.image:
        return wsi_samples.next_sample(site, user, strategy, name, wish)
    scan = site.worklist.take(
        strategy, name, modalities if model == AUTO else [any_model(model).modality]
    )
    if scan is None:
        return {}
    site.preload(scan)
    return scan_info(site.store, scan) | site.worklist.score(scan) | {"id": scan.id}
