"""Failures inside the web framework, answered like ours: one sentence that names the cause."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response


def explain_failures(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        # The framework blames the request when there is no room to keep its upload.
        if error.status_code == 400 and isinstance(error.__cause__, OSError):
            return cast(Response, app.exception_handlers[OSError](request, error.__cause__))
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return refusal(HTTPException(422, f"bad request: {describe(error.errors())}"))

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        cause = f"an unexpected {type(error).__name__} in the server; its log has the details"
        return refusal(HTTPException(500, cause))


def refusal(error: HTTPException) -> Response:
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)


def describe(problems: Iterable[Mapping[str, Any]]) -> str:
    """What pydantic found, without the values, which may be passwords or not be text."""
    text = "; ".join(f"{'.'.join(map(str, p['loc'])) or 'JSON'}: {p['msg']}" for p in problems)
    return text[:1000].encode(errors="replace").decode()
