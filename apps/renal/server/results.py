"""A label as a response, in the forms that Slicer and OHIF each expect."""

import json
import uuid
from pathlib import Path
from typing import Any, Literal

from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel
from urllib3 import encode_multipart_formdata

from renal_core.formats import itk
from renal_core.formats.volumes import label_suffix, write_volume
from renal_core.volume import Volume

Output = Literal["all", "image", "json"]

_BINARY = "application/octet-stream"


class ResultFormat(BaseModel):
    """Labels are always uint8, on the scan's own grid and in its own voxel order."""

    result_extension: Literal[".nii.gz", ".nii", ".nrrd", ".png"] | None = None
    result_compress: bool = True


def label_response(
    label: Volume, figures: dict[str, Any], output: Output, form: ResultFormat, scratch: Path
) -> Response:
    if output == "json":
        return JSONResponse(figures)
    # Clients save the file under this name in a shared temporary folder.
    path = scratch / f"label-{uuid.uuid4().hex[:12]}{form.result_extension or label_suffix(label)}"
    if path.suffix == ".nrrd":
        itk.write_nrrd(label, path, compress=form.result_compress)
    else:
        write_volume(label, path)
    if output == "image":
        return FileResponse(path, media_type=_BINARY, filename=path.name)
    body, kind = encode_multipart_formdata(
        {"params": json.dumps(figures), "image": (path.name, path.read_bytes(), _BINARY)}
    )
    return Response(body, media_type=kind)
