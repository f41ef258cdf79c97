"""MONAI Label's inference on whole slides, on regions of them and on uploaded patches."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from renal.scans import Scale, identified
from renal.server.inputs import Annotator, Scratch, TheSite, parse, save_upload
from renal.slides.places import split_scale
from renal_core.errors import GeometryError, ModalityError, RenalError
from renal_core.formats.volumes import is_slide, read_volume
from renal_core.models import PAS_BIOPSY, model_named
from renal_core.pictures import Region

if TYPE_CHECKING:
    from renal_core.formats.slide import Slide

router = APIRouter(prefix="/infer")

#: The plugin sends no pixel size with a patch, but its user picks a model by name.
_OFFERED_UM = (0.25, 0.5)

Output = Literal["json", "asap", "geojson", "dsa"]
Place = Annotated[int, Field(gt=-10_000_000, lt=10_000_000)]
Extent = Annotated[int, Field(ge=0, lt=10_000_000)]


class WsiParams(BaseModel):
    um_per_px: float | None = None


class Wsi(BaseModel):
    """The client's tile size, least area and clicks have no bearing on the result."""

    level: Literal[0] = 0
    location: tuple[Place, Place] = (0, 0)
    size: tuple[Extent, Extent] = (0, 0)
    """0 reaches to the edge."""
    params: WsiParams = WsiParams()


def slide_tasks(task: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The slide model's entries in ``/info``. Only QuPath shows those of the type "others"."""
    task = task | {"pathology": True}
    return {PAS_BIOPSY.name: task} | {
        f"{PAS_BIOPSY.name}_{um}um": task
        | {"type": "others", "description": f"For a slide of {um} µm/px that is not on the server"}
        for um in _OFFERED_UM
    }


class Inference:
    def __init__(
        self,
        site: TheSite,
        user: Annotator,
        scratch: Scratch,
        model: str,
        image: str = "",
        session_id: str = "",
        output: Output = "json",
    ) -> None:
        self._site, self._user, self._scratch = site, user, scratch
        self._image, self._session_id, self._output = image, session_id, output
        name, self._um_per_px = split_scale(model)
        if model_named(name) is not PAS_BIOPSY:
            raise ModalityError(f"{name} does not take slides; choose {PAS_BIOPSY.name}")

    def __call__(self, asked: Wsi, file: UploadFile | None = None) -> FileResponse:
        from renal.slides.masks import check_one_corner
        from renal.slides.replies import reply_text
        from renal.slides.result import SlideResult, write_parts
        from renal_infers.tissue import EVERYWHERE

        segmenter = self._site.segmenter(PAS_BIOPSY.name)
        path, um_per_px = self._source(file, asked.params.um_per_px or self._um_per_px)
        with self._site.scans_at_once, _opened(path, um_per_px) as slide:
            check_one_corner(slide)
            region = _region(asked, slide.size)
            whole = is_slide(path) and region[2:] == slide.size
            result = SlideResult(
                slide,
                segmenter,
                region=None if whole else region,
                tissue=None if is_slide(path) else EVERYWHERE,
                pictured=False,
            )
            facts = {
                "name": f"{PAS_BIOPSY.name} for {list(region)}",
                "description": PAS_BIOPSY.description,
                "model": PAS_BIOPSY.name,
                "location": region[:2],
                "size": region[2:],
                "measurements": result.measurements,
            }
            reply = self._scratch / f"result.{'xml' if self._output == 'asap' else 'json'}"
            write_parts(reply, reply_text(self._output, result.structures(), facts))
        return FileResponse(reply, filename=reply.name)

    def _source(self, file: UploadFile | None, given: float | None) -> tuple[Path, float | None]:
        """The folder's scale holds for its own files only: a patch may be of any slide."""
        if self._session_id:
            return self._site.sessions.get(self._session_id, owner=self._user.name).image, given
        if file:
            return save_upload(file, self._scratch), given
        if not self._image:
            raise RenalError("give an image id, a session_id or a file")
        store, scan = self._site.store, self._site.store.scan(self._image)
        self._site.worklist.renew(scan)
        return store.scan_path(scan), given or store.scale.um_per_px


TheInference = Annotated[Inference, Depends()]


@router.post("/wsi/{model}")
def infer_stored(inference: TheInference, wsi: Wsi | None = None) -> FileResponse:
    return inference(wsi or Wsi())


@router.post("/wsi_v2/{model}")
def infer_uploaded(
    inference: TheInference, wsi: Annotated[str, Form()] = "", file: UploadFile | None = None
) -> FileResponse:
    return inference(parse(Wsi, wsi), file)


def _opened(path: Path, um_per_px: float | None) -> Slide:
    from renal_core.formats.slide import Slide
    from renal_infers.tiles import colours_and_scale

    if is_slide(path):
        return Slide(path, um_per_px)
    tile = identified(read_volume(path), PAS_BIOPSY, Scale(um_per_px))
    if not tile.calibrated:
        raise GeometryError(
            "the picture's pixel size is unknown. Put its slide on the server, or state the size "
            f"in the model's name, as in {PAS_BIOPSY.name}_0.25um, or as um_per_px in the params"
        )
    return Slide.of_picture(*colours_and_scale(tile))


def _region(asked: Wsi, size: tuple[int, int]) -> Region:
    """The part of what was asked for that lies on the image."""
    left, top = (max(start, 0) for start in asked.location)
    right, bottom = (
        min(start + extent, side) if extent else side
        for start, extent, side in zip(asked.location, asked.size, size, strict=True)
    )
    if right <= left or bottom <= top:
        raise GeometryError(f"the region lies outside the image of {size[0]}×{size[1]} px")
    return left, top, right - left, bottom - top
