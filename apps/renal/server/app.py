"""The ASGI application that both ``renal serve`` and the stock launcher run."""

import errno

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

import renal
from renal.server.guard import Guard
from renal.server.routes import (
    auth,
    batch,
    clicks,
    home,
    infer,
    info,
    jobs,
    labels,
    live,
    live_records,
    live_sockets,
    ohif,
    prompts,
    proxy,
    reports,
    scans,
    sessions,
    training,
    worklist,
    wsi_infer,
    wsi_pages,
)
from renal.server.site import Site
from renal_core import errors

_STATUS: dict[type[Exception], int] = {
    errors.BusyError: 429,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnavailableError: 503,
    errors.RenalError: 400,
}


def create_app(site: Site) -> ASGIApp:
    # The stock documentation pages load scripts from the internet, so there are none.
    # QuPath sends JSON without a content type. It is the guard that keeps other sites out.
    app = FastAPI(
        title="Renal", version=renal.__version__, docs_url=None, redoc_url=None,
        strict_content_type=False,
    )  # fmt: skip
    app.state.site = site
    for routes in (
        auth,
        info,
        clicks,
        infer,
        training,
        worklist,
        home,
        batch,
        jobs,
        scans,
        labels,
        sessions,
        reports,
        ohif,
        proxy,
        live,
        live_records,
        live_sockets,
        prompts,
        wsi_infer,
        wsi_pages,
    ):
        app.include_router(routes.router)
    app.add_exception_handler(errors.RenalError, _explain)
    app.add_exception_handler(OSError, _explain_storage)
    return Guard(app, site.workspace)


def _explain(_: Request, error: Exception) -> JSONResponse:
    status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)


def _explain_storage(_: Request, error: Exception) -> JSONResponse:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    cause = getattr(error, "strerror", None) or error
    return JSONResponse({"detail": f"the server's storage failed: {cause}"}, 507 if full else 503)
