"""Handing out cases."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field, StringConstraints

from renal.server.inputs import Annotator, TheSite, author
from renal.server.routes.info import OHIF_STRATEGY
from renal_scoring.strategies import DEFAULT_STRATEGY

router = APIRouter(prefix="/activelearning")


class Client(BaseModel):
    client_id: str | None = Field(default=None, max_length=200)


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
    site: TheSite, user: Annotator, strategy: str, params: Client | None = None
) -> dict[str, Any]:
    """Lease the next case; the reply is empty if none is free."""
    name = author(user, (params or Client()).client_id)
    scan = site.worklist.take(DEFAULT_STRATEGY if strategy == OHIF_STRATEGY else strategy, name)
    if scan is None:
        return {}
    site.preload(scan)
    return scan.info | site.worklist.score(scan) | {"id": scan.id}
