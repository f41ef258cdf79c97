"""Saved measurements, as ``ultrasound/ID/VERSION.json`` in the workspace, with their frames.

A correction adds a version. None is changed or deleted.
"""

import json
import threading
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from renal.live.packets import GivenScale, Header, SentFrame, Text, jpeg_of, unpack
from renal.store.workspace import Workspace
from renal_core.errors import ConflictError, GeometryError, NotFoundError, RenalError
from renal_core.files import replacing
from renal_core.measurements.ultrasound import (
    DIMENSIONS,
    Calliper,
    Point,
    View,
    kidney_size,
    sizes_in,
)

FORMAT_VERSION = 1
RECORD_ID = r"^\d{8}-\d{6}-[0-9a-f]{8}$"

_Callipers = Annotated[list[tuple[Point, Point]], Field(min_length=1, max_length=2)]


class _Proposal(BaseModel, allow_inf_nan=False):
    view: View
    callipers: _Callipers
    truncated: bool


class Shown(Header):
    """What a record keeps of the header that the viewer got."""

    source: Text | None = None
    kidney: _Proposal | None = None
    model_version: Text | None = None


class Confirmed(BaseModel, allow_inf_nan=False):
    callipers: _Callipers
    mm_per_px: GivenScale | None = None
    """Set from the depth scale. It overrides the frame's own."""


class Exam(BaseModel):
    id: str | None = Field(None, pattern=RECORD_ID)
    """Of the record that this corrects."""
    subject: Text = ""
    side: Literal["right", "left"] | None = None
    views: dict[View, Confirmed] = Field(min_length=1)


class Records:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.path / "ultrasound"
        self._lock = threading.Lock()

    def save(self, exam: Exam, packets: dict[View, bytes], author: str) -> dict[str, Any]:
        """Lengths are worked out here, from the callipers. Durable on return."""
        if missing := exam.views.keys() - packets.keys():
            raise RenalError(f"the frame of the {min(missing)} view is missing")
        shown = {view: unpack(packets[view], Shown) for view in exam.views}
        subjects = {header.subject for header, _ in shown.values() if header.subject}
        if len(subjects) > 1:
            raise ConflictError("the two views are of different patients")
        views = {view: _measured(view, exam.views[view], *shown[view]) for view in exam.views}
        now = datetime.now(UTC)
        key = exam.id or f"{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        with self._lock:
            version = self.versions(key)[-1] + 1 if exam.id else 1
            record = {
                "format_version": FORMAT_VERSION,
                "id": key,
                "version": version,
                "time": now.isoformat(timespec="seconds"),
                "author": author,
                "subject": exam.subject.strip() or min(subjects, default=None),
                "side": exam.side,
                **kidney_size(*views.values()),
                "views": dict.fromkeys(DIMENSIONS) | views,
            }
            for view, (_, frame) in shown.items():
                _write(self.frame_path(key, version, view), jpeg_of(frame))
            _write(self._folder / key / f"{version}.json", json.dumps(record, indent=2).encode())
        return record

    def versions(self, key: str) -> list[int]:
        found = sorted(int(path.stem) for path in (self._folder / key).glob("[0-9]*.json"))
        if not found:
            raise NotFoundError(f"there is no record {key}")
        return found

    def read(self, key: str, version: int | None = None) -> dict[str, Any]:
        """The latest version, unless another is named."""
        path = self._folder / key / f"{version or self.versions(key)[-1]}.json"
        if not path.exists():
            raise NotFoundError(f"the record {key} has no version {version}")
        record: dict[str, Any] = json.loads(path.read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise RenalError(f"the record {key} was written by a later release; upgrade Renal")
        return record

    def newest(self, count: int) -> list[dict[str, Any]]:
        keys = sorted((path.parent.name for path in self._folder.glob("*/1.json")), reverse=True)
        return [self.read(key) for key in keys[:count]]

    def frame_path(self, key: str, version: int, view: View) -> Path:
        return self._folder / key / f"{version}-{view}.jpg"


def _measured(view: View, given: Confirmed, shown: Shown, frame: SentFrame) -> dict[str, Any]:
    needed, (rows, columns) = len(DIMENSIONS[view]), frame.pixels.shape
    ends, scale = given.callipers[:needed], given.mm_per_px or frame.mm_per_px
    callipers = [Calliper(*pair) for pair in ends]
    if len(callipers) < needed or not all(calliper.length() >= 1 for calliper in callipers):
        raise GeometryError(f"the {view} view needs {needed} callipers of a pixel or more")
    # The box around a kidney at the frame's edge may reach beyond it.
    if any(abs(x - columns / 2) > columns or abs(y - rows / 2) > rows for e in ends for x, y in e):
        raise GeometryError(f"a calliper of the {view} view lies outside its frame")
    proposed = shown.kidney
    return sizes_in(view, callipers, scale) | {
        "callipers": ends,
        "size": (columns, rows),
        "mm_per_px": scale,
        "scale_from": "user" if given.mm_per_px else scale and "source",
        "adjusted": proposed is None or proposed.callipers[:needed] != ends,
        "proposed": proposed and proposed.model_dump(),
        "model_version": shown.model_version,
    }


def _write(path: Path, content: bytes) -> None:
    with replacing(path, durable=True) as partial:
        partial.write_bytes(content)
