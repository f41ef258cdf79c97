"""Logging in, from Slicer and scripts with a token, and from a browser with a cookie."""

import re
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Template
from starlette.exceptions import HTTPException

from renal.server.accounts import KEY_SECONDS, LOCAL_USER, LOGIN_SECONDS
from renal.server.guard import Guard
from renal.server.inputs import Annotator
from renal.server.origins import client_address
from renal_core.errors import ConflictError

router = APIRouter()

Field = Annotated[str, Form()]

_PAGE = Template(Path(__file__).with_name("auth.html").read_text("utf-8"), autoescape=True)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'"
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/auth/")
async def enabled(request: Request) -> dict[str, bool]:
    """Whether Slicer should ask for a password."""
    return {"enabled": request.scope["user"] is not LOCAL_USER and not request.scope["by_key"]}


@router.post("/auth/token")
def token(request: Request, username: Field, password: Field) -> dict[str, Any]:
    secret = _log_in(request, username, password)
    return {"access_token": secret, "token_type": "Bearer", "expires_in": LOGIN_SECONDS}


@router.get("/auth/token/valid")
async def valid(user: Annotator) -> dict[str, str]:
    return {"username": user.name, "role": user.role.name}


@router.get("/login")
async def login_page(request: Request, next: str = "/") -> Response:
    return _go_to(next) if request.scope["user"] else _page(next=next)


@router.post("/login")
def login(
    request: Request, username: Field = "", password: Field = "", next: Field = "/"
) -> Response:
    try:
        secret = _log_in(request, username, password)
    except HTTPException as error:
        return _page(error.status_code, next=next, username=username, problem=error.detail)
    response = _go_to(next)
    secure = request.scope["scheme"] == "https"
    response.set_cookie(_guard(request).cookie, secret, LOGIN_SECONDS, secure=secure, httponly=True)
    return response


@router.get("/account")
@router.get("/logout")
async def account_page(user: Annotator) -> Response:
    return _go_to("/") if user is LOCAL_USER else _page(user=user)


@router.post("/account/key")
def new_key(request: Request, user: Annotator) -> Response:
    if user is LOCAL_USER:
        raise ConflictError("there are no accounts, so Slicer needs no key")
    if request.scope["by_key"]:
        raise HTTPException(403, "a key cannot renew itself; log in with the password")
    key = _guard(request).accounts.new_key(user.name)
    return _page(user=user, address=f"{str(request.base_url).rstrip('/')}/key/{key}")


@router.post("/logout")
def logout(request: Request, user: Annotator) -> Response:
    guard, response = _guard(request), _go_to("/login")
    if user is not LOCAL_USER:
        guard.accounts.log_out(guard.token(request))
    response.delete_cookie(guard.cookie)
    return response


def _guard(request: Request) -> Guard:
    return request.scope["guard"]  # type: ignore[no-any-return]


def _log_in(request: Request, name: str, password: str) -> str:
    guard = _guard(request)
    with guard.attempts.attempt(name, client_address(request)):
        if secret := guard.accounts.log_in(name, password):
            return secret
        raise HTTPException(401, "wrong name or password")


def _go_to(address: str) -> Response:
    return RedirectResponse(address if _OWN_PAGE.fullmatch(address) else "/", 303)


def _page(status: int = 200, **values: Any) -> Response:
    text = _PAGE.render(key_days=KEY_SECONDS // (24 * 3600), **values)
    return HTMLResponse(text, status, {"Content-Security-Policy": _POLICY})
