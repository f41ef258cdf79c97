"""The worklist page."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, Response

from renal.learning.summaries import COLUMNS, cells
from renal.server.guard import LOCAL_USER, Role
from renal.server.inputs import Annotator, TheSite
from renal.server.pages import Pages
from renal.server.site import Site
from renal.store.records import FINAL
from renal_core.errors import NotFoundError
from renal_core.models import Model
from renal_scoring.strategies import DEFAULT_STRATEGY

router = APIRouter(include_in_schema=False)

_PAGES = Pages("worklist")
_ROWS = 50
_KINDS = {"CT": "CT", "MR": "MR", "US": "Ultrasound", "SM": "Slides", None: "Not read yet"}


@router.get("/")
def home(site: TheSite, user: Annotator, request: Request) -> Response:
    site.reviewer_seats.connect(request)
    models = site.models_in_use()
    finals = sorted(site.store.labels(tag=FINAL), key=lambda label: -label.time)
    return _PAGES.page(
        "page.html",
        when=lambda time: datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M"),
        user=None if user is LOCAL_USER else user,
        admin=user.role >= Role.admin,
        archive=site.settings.is_archive,
        status=site.store.status(),
        unscored=site.unscored(),
        lists=[cases for x in [*(m.modality for m in models), None] if (cases := _cases(site, x))],
        leases=site.worklist.leases()[:_ROWS],
        skips=site.worklist.skips()[:_ROWS],
        problems=[
            *site.worklist.problems(),
            *({"scan": key, "problem": text} for key, text in site.annotation_problems.items()),
        ][:_ROWS],
        finals=finals[:_ROWS],
        title=lambda key: _title(site, key),
        modality_of=lambda key: site.store.scan(key).modality,
        models=[_model(site, model) for model in models],
    )


@router.get("/worklist/thumbnail")
def thumbnail(site: TheSite, _: Annotator, image: str) -> FileResponse:
    path = site.drafts.thumbnail(site.store.scan(image))
    if not path.exists():
        raise NotFoundError("the scan has not been scored yet")
    return FileResponse(path)


@router.get("/worklist/{name}")
async def file(request: Request, _: Annotator, name: str) -> Response:
    return await _PAGES.file(request, name)


def _cases(site: Site, modality: str | None) -> dict[str, Any] | None:
    cases = []
    for key in site.worklist.ranked(DEFAULT_STRATEGY, _ROWS, [modality]):
        score = site.worklist.score(site.store.scan(key))
        shown = cells(score["summary"], modality) if modality and "summary" in score else None
        cases.append(score | {"id": key, "cells": shown})
    titles = [title for title, _ in COLUMNS.get(modality or "", {}).values()]
    return {"name": _KINDS[modality], "titles": titles, "cases": cases} if cases else None


def _model(site: Site, model: Model) -> dict[str, Any]:
    retraining, job = site.retraining(model.name), site.training_jobs.latest
    history, running = retraining.registry.history(), retraining.run.curve()
    curve = running or next((event["curve"] for event in reversed(history) if "curve" in event), [])
    return {
        "name": model.name,
        "live": retraining.registry.live,
        "new_labels": retraining.new_labels(),
        "job": job if job and job["request"]["model"] == model.name else None,
        "done": running[-1]["done"] if running else 0,
        "curve": _chart([point for point in curve if point["stage"] == "segmenter"]),
        "history": history[::-1][:_ROWS],
    }


def _title(site: Site, key: str) -> str:
    """An archive's series UID means nothing to a person."""
    info = site.store.scan(key).info if site.settings.is_archive else {}
    parts = (info.get(name) for name in ("PatientID", "StudyDate", "SeriesDescription"))
    return " · ".join(str(part) for part in parts if part) or key


def _chart(points: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The loss as the points of an SVG line, in a box of 300 by 100."""
    if not points:
        return None
    top, steps = 1.1 * max(point["loss"] for point in points), points[-1]["step"]
    line = [(300 * point["step"] / steps, 100 * (1 - point["loss"] / top)) for point in points]
    return {
        "line": " ".join(f"{x:.1f},{y:.1f}" for x, y in line),
        "end": line[-1],
        "top": top,
        "steps": steps,
    }
