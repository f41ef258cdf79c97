"""Serving a folder of ``static``: its templates, scripts and styles."""

from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader

_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"


class Pages:
    def __init__(self, name: str) -> None:
        folder = Path(__file__).with_name("static") / name
        self._templates = Environment(loader=FileSystemLoader(folder), autoescape=True)
        self._files = StaticFiles(directory=folder)

    def page(self, name: str, **values: Any) -> Response:
        text = self._templates.get_template(name).render(values)
        return HTMLResponse(text, headers={"Content-Security-Policy": _POLICY})

    async def file(self, request: Request, name: str) -> Response:
        if not name.endswith((".js", ".css")):
            raise HTTPException(404, "the page has no such file")
        return await self._files.get_response(name, request.scope)
