"""One-file HTML pages. They run no script and load nothing, and users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

import renal
from renal_core.files import replacing
from renal_core.volume import Array

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"

DRAFT_WARNING = "This is a model's draft, which nobody has checked."

_TEMPLATES = Environment(
    loader=PackageLoader("renal.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(
        policy=POLICY, version=renal.__version__, **values
    )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_url(image: Array) -> str:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return data_url(file.getvalue(), "jpeg")
