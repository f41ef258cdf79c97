"""One frame's way from pixels to the packet that viewers get."""

from typing import Any

import cv2
import numpy as np

from renal.live.packets import SentFrame, jpeg_of, pack
from renal_core.formats.ultrasound_frames import Frame
from renal_core.labels import Us
from renal_core.measurements.ultrasound import Section, describe, section_of
from renal_core.volume import Array
from renal_infers.ultrasound import UsSegmenter

#: How far an outline may stray from its mask's edge.
_TOLERANCE_PX = 0.75


def outlined(
    frame: Frame, segmenter: UsSegmenter, about: dict[str, Any]
) -> tuple[bytes, Section | None]:
    """The picture and its outlines travel as one, so neither can be shown with another's."""
    label, confidence = segmenter.outline(frame.pixels)
    section = section_of(label, frame.mm_per_px, frame.pixels, confidence)
    sent = {"id": frame.id, "subject": frame.subject} if isinstance(frame, SentFrame) else {}
    header = {
        **about | sent,
        "size": frame.pixels.shape[::-1],
        "mm_per_px": frame.mm_per_px,
        "kidney": describe(section),
        "outlines": {
            "kidney": _polygons(label),
            Us.central_complex.name: _polygons(label == Us.central_complex.value),
        },
        "model_version": segmenter.version,
    }
    return pack(header, jpeg_of(frame)), section


def _polygons(mask: Array) -> list[list[list[int]]]:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.approxPolyDP(line, _TOLERANCE_PX, True)[:, 0].tolist() for line in contours]
