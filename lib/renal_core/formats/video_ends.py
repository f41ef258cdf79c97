"""Whether a video file ends where its container says. FFmpeg plays these as far as they go."""

from __future__ import annotations

import uuid
from pathlib import Path

_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_OGG_PAGE, _OGG_LAST_PAGE = b"OggS\0", 4

#: More than the longest Ogg page.
_GLANCE_BYTES = 1 << 16


def is_cut_short(path: Path, container: str) -> bool:
    """``container`` is FFmpeg's name for the format."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _GLANCE_BYTES, 0) if container == "ogg" else 0)
        glance = file.read(_GLANCE_BYTES)
    if container == "ogg":
        return not _is_last_page(glance[glance.rfind(_OGG_PAGE) :])
    if container == "asf":
        return size < int.from_bytes(glance.partition(_ASF_PROPERTIES)[2][24:32], "little")
    return container.startswith("matroska") and size < _segment_end(glance)


def _segment_end(start: bytes) -> int:
    """0 for a live recording, whose size is all ones (RFC 8794, 6.2)."""
    at = start.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    width = 9 - start[at].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(start[at : at + width]) & unknown
    return 0 if size == unknown else at + width + size


def _is_last_page(page: bytes) -> bool:
    """Whether it is whole, and is marked as the end of its stream (RFC 3533, 6)."""
    if len(page) < 27:
        return False
    body = 27 + page[26]
    return bool(page[5] & _OGG_LAST_PAGE) and len(page) >= body + sum(page[27:body])
