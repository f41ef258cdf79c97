"""What routes take from a request: the site, the user, parameters and uploads."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, UploadFile
from pydantic import BaseModel, ValidationError

from renal.patients.person import typed_person
from renal.scans import Scale
from renal.server.failures import describe
from renal.server.guard import LOCAL_USER, Role, User
from renal.server.site import Site
from renal_core.errors import RenalError, UnreadableError
from renal_core.formats.volumes import CASE_SUFFIXES, split_name
from renal_core.measurements.mayo import Person

#: In place of a model's name, it stands for that of each scan's modality.
AUTO = "auto"

#: Formats that name further files are not among them.
_UPLOAD_SUFFIXES = tuple(
    x for x in (*CASE_SUFFIXES, ".dcm") if x not in (".nhdr", ".mhd", ".mrxs", ".vms")
)


class CaseParams(BaseModel):
    """What a client may know of a scan that its file does not say."""

    age: float | str | None = None
    height: float | str | None = None
    um_per_px: float | None = None
    mm_per_px: float | None = None

    @property
    def person(self) -> Person:
        return typed_person(self.age, self.height)

    @property
    def scale(self) -> Scale:
        return Scale(self.um_per_px, self.mm_per_px)


async def _site(request: Request) -> Site:
    return request.app.state.site  # type: ignore[no-any-return]


TheSite = Annotated[Site, Depends(_site)]


def require(user: User, role: Role) -> None:
    if user.role < role:
        raise HTTPException(403, f"this needs the {role.name} role")


def _at_least(role: Role) -> Any:
    async def check(request: Request) -> User:
        user: User = request.scope["user"]
        require(user, role)
        return user

    return Depends(check)


Annotator = Annotated[User, _at_least(Role.annotator)]
Reviewer = Annotated[User, _at_least(Role.reviewer)]
Admin = Annotated[User, _at_least(Role.admin)]


def _scratch(site: TheSite) -> Iterator[Path]:
    with site.workspace.scratch() as folder:
        yield folder


#: A temporary folder that lasts until the response has been sent.
Scratch = Annotated[Path, Depends(_scratch)]


def parse[M: BaseModel](kind: type[M], text: str) -> M:
    """A form field of JSON. The model is the allow-list: other keys are dropped."""
    text = "{}" if text.strip() in ("", "null") else text
    try:
        asked = kind.model_validate_json(text)
        json.dumps(json.loads(text), allow_nan=False)
    except ValidationError as error:
        raise RenalError(f"bad params: {describe(error.errors())}") from error
    except ValueError as error:
        raise RenalError("bad params: numbers must be finite") from error
    return asked


def save_upload(upload: UploadFile, folder: Path, stem: str = "upload") -> Path:
    """Keep an uploaded file under a name of ours. Only its suffix comes from the client."""
    path = folder / (stem + upload_suffix(upload.filename))
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file, 1 << 20)
    return path


def upload_suffix(filename: str | None) -> str:
    suffix = split_name(filename or ".nii.gz", _UPLOAD_SUFFIXES)[1]
    if not suffix:
        raise UnreadableError(f"the file's name must end in one of {', '.join(_UPLOAD_SUFFIXES)}")
    return suffix


def author(user: User, client_id: str | None) -> str:
    """The account, or while there are none, the name that the client gives."""
    return client_id if user is LOCAL_USER and client_id else user.name
