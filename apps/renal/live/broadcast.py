"""The thread that outlines one source's frames."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal.live.sources import Source
from renal_core.errors import NotFoundError, RenalError, TooLargeError
from renal_core.measurements.ultrasound import DIMENSIONS, Section, best_frame

if TYPE_CHECKING:
    from renal_infers.ultrasound import UsSegmenter

MAX_CLIP_FRAMES = 18_000

#: A clip that states a slower rate is played at this one.
_LONGEST_FRAME_SECONDS = 0.5


class Reel:
    """A clip's packets, kept on disk so that viewers can go back to any."""

    def __init__(self, folder: Path) -> None:
        self.sections: list[Section | None] = []
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._ends = [0]

    def add(self, packet: bytes, section: Section | None) -> None:
        if len(self.sections) >= MAX_CLIP_FRAMES:
            raise TooLargeError(f"the limit for a clip is {MAX_CLIP_FRAMES:,} frames")
        self._file.write(packet)
        self._file.flush()
        self._ends.append(self._file.tell())
        self.sections.append(section)

    def packet(self, at: int) -> bytes:
        if not 0 <= at < len(self.sections):
            raise NotFoundError(f"the clip has no frame {at}")
        start, end = self._ends[at : at + 2]
        return os.pread(self._file.fileno(), end - start, start)

    def __del__(self) -> None:
        self._file.close()


class Broadcast:
    """Holds the newest ``packet`` and ``state``, and calls ``changed`` after replacing either.

    Nothing is queued for anyone, so no viewer can hold it up or make it grow.
    """

    def __init__(
        self,
        source: Source,
        owner: str,
        segmenter: UsSegmenter,
        folder: Path,
        changed: Callable[[], None],
    ) -> None:
        self.source = source
        self.owner = owner
        self.reel = Reel(folder) if source.kind == "clip" else None
        self.packet: bytes | None = None
        self.state: dict[str, Any] = {
            **{name: getattr(source, name) for name in ("id", "kind", "name", "subject")},
            **{"owner": owner, "running": True, "problem": None, "clip": None},
        }
        self._segmenter = segmenter
        self._changed = changed
        self._stop = threading.Event()
        self._frame_seconds = self._due = 0.0
        self.thread = threading.Thread(target=self._run, daemon=True)

    def stop(self) -> None:
        self._stop.set()
        self.source.interrupt()

    def _run(self) -> None:
        problem = None
        try:
            with closing(self.source.frames):
                self._play()
        except RenalError as error:
            problem = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("A live source failed")
            problem = f"an unexpected {type(error).__name__}; the server's log has the details"
        self.source.interrupt()
        clip = self._clip()
        self.state = self.state | {"running": False, "problem": problem, "clip": clip}
        if self.reel and clip and clip["best_frame"] is not None:
            self.packet = self.reel.packet(clip["best_frame"])
        self._changed()

    def _play(self) -> None:
        from renal.live.outlines import outlined

        about = {"id": None, "source": self.source.id, "subject": self.source.subject}
        for at, frame in enumerate(self.source.frames):
            began = time.monotonic()
            if self._stop.is_set():
                return
            packet, section = outlined(frame, self._segmenter, about | {"frame": at})
            if self.reel:
                self.reel.add(packet, section)
            self.packet = packet
            self._changed()
            if self.reel:
                self._keep_time(began, frame.seconds)

    def _keep_time(self, began: float, seconds: float) -> None:
        """A clip skips no frame, so it runs slow where the model cannot keep up."""
        self._frame_seconds = min(seconds, _LONGEST_FRAME_SECONDS)
        on_time = began - self._due < self._frame_seconds
        self._due = (self._due if on_time else began) + self._frame_seconds
        self._stop.wait(self._due - time.monotonic())

    def _clip(self) -> dict[str, Any] | None:
        if not self.reel or not (sections := self.reel.sections):
            return None
        return {
            "frames": len(sections),
            "frame_seconds": self._frame_seconds,
            "best_frame": best_frame(sections),
            "best_frames": {view: best_frame(sections, view) for view in DIMENSIONS},
        }
