"""A frame on the wire, in either direction: a length, that much JSON, and a picture.

docs/api.md describes it.
"""

import io
import json
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field, StrictInt, ValidationError

from renal.server.failures import describe
from renal_core.errors import TooLargeError, UnreadableError
from renal_core.formats.ultrasound_frames import MM_PER_PX_RANGE, Frame, check_size
from renal_core.volume import Array

PROTOCOL_VERSION = 1
MAX_PACKET_BYTES = 16 << 20
MAX_TEXT = 200

_LENGTH_BYTES = 4
_JPEG_QUALITY = 90

_Millimetres = Annotated[float, Field(ge=MM_PER_PX_RANGE[0], le=MM_PER_PX_RANGE[1])]
#: One number, or the distances between rows and between columns.
GivenScale = Annotated[
    tuple[_Millimetres, _Millimetres],
    BeforeValidator(lambda given: tuple(given) if isinstance(given, list) else (given, given)),
]
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class Header(BaseModel):
    id: StrictInt | Text | None = None
    """The sender's own name for the frame, which viewers get back."""
    subject: Text | None = None
    """The patient's ID."""
    mm_per_px: GivenScale | None = None
    raw: tuple[int, int] | None = None
    """The width and height, if the picture is bare grey bytes."""


@dataclass(frozen=True, eq=False)
class SentFrame(Frame):
    id: int | str | None = None
    subject: str | None = None
    jpeg: bytes | None = None
    """As it came, if browsers will show the same pixels."""


def pack(header: dict[str, Any], picture: bytes) -> bytes:
    text = json.dumps(header, separators=(",", ":")).encode()
    return len(text).to_bytes(_LENGTH_BYTES) + text + picture


def split(packet: bytes) -> tuple[bytes, bytes]:
    """The JSON and the picture. A JPEG or PNG file, which never starts with 0, is a packet too."""
    if len(packet) > MAX_PACKET_BYTES:
        raise TooLargeError(f"the limit for a frame is {MAX_PACKET_BYTES >> 20} MiB")
    if packet[:1] != b"\0":
        return b"{}", packet
    end = _LENGTH_BYTES + int.from_bytes(packet[:_LENGTH_BYTES])
    return packet[_LENGTH_BYTES:end], packet[end:]


def unpack[H: Header](packet: bytes, kind: type[H]) -> tuple[H, SentFrame]:
    text, picture = split(packet)
    try:
        header = kind.model_validate_json(text)
    except ValidationError as error:
        raise UnreadableError(f"bad frame header: {describe(error.errors())}") from error
    pixels, jpeg = (_raw(picture, *header.raw), None) if header.raw else _decoded(picture)
    return header, SentFrame(
        pixels, header.mm_per_px, id=header.id, subject=header.subject, jpeg=jpeg
    )


def jpeg_of(frame: Frame) -> bytes:
    if isinstance(frame, SentFrame) and frame.jpeg:
        return frame.jpeg
    file = io.BytesIO()
    Image.fromarray(frame.pixels).save(file, "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def _raw(picture: bytes, width: int, height: int) -> Array:
    check_size(height, width)
    if len(picture) != width * height:
        raise UnreadableError(f"got {len(picture)} bytes for a frame of {width}×{height}")
    return np.frombuffer(picture, np.uint8).reshape(height, width)


def _decoded(picture: bytes) -> tuple[Array, bytes | None]:
    try:
        image = Image.open(io.BytesIO(picture), formats=("JPEG", "PNG"))
        check_size(image.height, image.width)
        if image.mode.startswith("I"):
            raise UnreadableError("the frame has 16 bits a pixel; send 8")
        image.draft("L", None)
        pixels = np.asarray(image.convert("L"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UnreadableError("the frame is not a whole JPEG or PNG picture") from error
    # A browser turns a picture as its EXIF says, and the outline would not follow.
    return pixels, picture if image.format == "JPEG" and "exif" not in image.info else None
